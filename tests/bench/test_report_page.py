import shutil

import pytest
from playwright.sync_api import sync_playwright

from feedline.bench.report.page import render_page
from tests.support.reports import make_cell, make_matrix, make_results

FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--disable-quic",
]
HOSTILE = "\"'></title></pre></script><img src=x onerror=alert(1)>{{7*7}}"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a result's page, which must ask for no other file and log nothing."""
    page, path, events = browser.new_page(), tmp_path / "report.html", []
    page.on("request", lambda request: events.append(request.url))
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda what: events.append(what))

    def open_page(results):
        path.write_text(render_page(results), encoding="utf-8")
        page.goto(path.as_uri())
        return page

    yield open_page
    page.close()
    assert events == [path.as_uri()]


def column(page, number):
    return page.locator(f"#warm td:nth-child({number})").all_inner_texts()


def test_the_verdict_comes_first_with_its_command_code_ties_and_warnings(show):
    cells = [make_cell("raw", "x", [4.0]), make_cell("npy", "x"), make_cell("hdf5", "x")]
    results = make_results(cells, warnings=["Mind the cache."])
    page, advice = show(results), results["recommendation"]
    verdict = page.locator("section").first.inner_text()
    for text in (*advice["summary"], advice["command"], advice["code"].strip(), "Mind the cache."):
        assert text in verdict
    assert "ties with hdf5" in verdict
    assert column(page, 1) == ["1=", "1=", "3"]
    assert page.locator(".heat td").all_inner_texts()[1:] == ["250?", "1,000", "1,000"]


def test_the_three_answers_fit_the_first_screen_and_a_sparse_map_is_folded(show):
    cells = [make_cell(format, f"x{n}") for n, format in enumerate(("raw", "npy", "hdf5"))]
    results = make_results(cells, check={"summary": ["It took 9 s."]})
    answers = {"wait": ["No."], "do": ["Keep it."], "sure": ["3 rounds.", "--check tries it."]}
    results["recommendation"] |= {"answers": answers}
    page = show(results)
    assert [text.split("\n\n") for text in page.locator(".answers div").all_inner_texts()] == [
        ["Will my accelerator wait?", "No."],
        ["What should I do?", "Keep it."],
        ["How sure is that?", "It took 9 s.", "3 rounds."],
    ]
    box = page.locator(".answers").bounding_box()
    assert box["y"] + box["height"] < page.viewport_size["height"]
    assert not page.locator("table.heat").is_visible()


def test_a_click_sorts_by_value_and_a_second_one_reverses(show):
    sizes = {"b": 2**30, "c": 900, "a": 5 * 2**20}
    cells = [make_cell(f, "x", [n + 1.0], disk_bytes=sizes[f]) for n, f in enumerate(sizes)]
    page = show(make_results(cells))
    for title, order in (("Disk", "cab"), ("Disk", "bac"), ("Format", "abc"), ("Samples/s", "bca")):
        page.get_by_role("button", name=title).click()
        assert column(page, 2) == list(order)


def test_hostile_names_stay_text(show):
    cells = [
        make_cell(HOSTILE, HOSTILE, reader=HOSTILE, shuffle=HOSTILE, options={HOSTILE: HOSTILE}),
        make_cell("npy", "x", [9.0]),
        make_cell("npz", "x", status="failed", reason=HOSTILE),
    ]
    texts = {"name": HOSTILE, "source": HOSTILE, "warnings": [HOSTILE, "file \udcff"]}
    page = show(make_results(cells, libraries={HOSTILE: HOSTILE}, **texts))
    assert page.locator("h1").inner_text() == HOSTILE
    assert page.locator(".heat .failed").get_attribute("title") == HOSTILE
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)


def test_a_hundred_cells_fit_a_phone_and_a_desk(show):
    kinds = [(c, r) for c in ("python", "tensorflow") for r in ("python", "pytorch", "tensorflow")]
    formats = ["raw", *(f"tfrecord_{n}" for n in range(8))]
    page = show(make_results(make_matrix(formats, kinds, ("warm", "cold")), source="a" * 200))
    assert page.locator(".cells tbody tr").count() == page.locator(".heat td[style]").count() == 108
    for width in (360, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == width


def test_cells_that_cannot_be_trusted_are_listed_with_reasons_and_never_charted(show):
    cells = [
        make_cell("npy", "x", status="failed", reason="sample 3 differs"),
        make_cell("npz", "x", status="skipped", reason="not reached within the budget"),
        make_cell("zarr", "x", cache="cold", cache_confirmed=False),
        make_cell("hdf5", "x", verified=False),
    ]
    page = show(make_results(cells))
    text = page.inner_text("main")
    for words in ("No cell could be", "sample 3 differs", "the budget", "not cold", "unverified"):
        assert words in text
    assert page.locator("table, svg").count() == 0


def test_an_interrupted_run_says_so_in_the_verdict(show):
    verdict = show(make_results([make_cell("raw", "x")], complete=False)).text_content("#verdict")
    assert "Provisional" in verdict
    assert "interrupted" in verdict
