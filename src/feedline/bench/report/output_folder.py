"""Writing the output folder: `raw_results.json`, the graphs and `report.html`."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from feedline.bench.report import dsi_export
from feedline.bench.report.dsi_graph_plan import Bars, HeatMap, earlier_graphs, plan_graphs
from feedline.bench.results_ranking import Results
from feedline.core.errors import StorageError, explain, is_full

PAGE = "report.html"


def write_reports(results: Results, out: Path) -> None:
    """Write every file that is derived from `results`, and remove the graphs of earlier ones."""
    from feedline.bench.report.page import render_page

    form, cells = dsi_export.to_dsi(results), dsi_export.chosen_cells(results)
    notes = [f"{cache} cache" for cache in {cell["cache"] for cell in cells.values()}]
    if doubted := sum(cell["cache_confirmed"] is False for cell in cells.values()):
        notes[0] += f" (not confirmed in {doubted} of {len(cells)} cells)"
    notes += ["interrupted run"] * (not results["complete"])
    cropped = {run.format for run, cell in cells.items() if cell["images"] == "cropped pixels"}
    texts = {dsi_export.NAME: json.dumps(form, indent=4) + "\n", PAGE: render_page(results)}
    _publish(plan_graphs(form, results["name"], notes, cropped), texts, out)


def write_graphs(form: dsi_export.Dsi, name: str, out: Path) -> None:
    """Write the graphs alone, which is all that a `raw_results.json` has the facts for."""
    _publish(plan_graphs(form, name), {}, out)


def write_files(files: Mapping[Path, bytes], out: Path) -> None:
    """Write all files before replacing any, so that a full disk leaves the earlier set whole."""
    drafts = {
        out / path: (out / path).with_name(f".{os.getpid()}.{number}.feedline-draft")
        for number, path in enumerate(files)
    }
    with _as_storage_error(out):
        try:
            for draft, content in zip(drafts.values(), files.values(), strict=True):
                draft.parent.mkdir(parents=True, exist_ok=True)
                draft.write_bytes(content)
            for path, draft in drafts.items():
                draft.replace(path)
        finally:
            for draft in drafts.values():
                with contextlib.suppress(OSError):
                    draft.unlink()


def _publish(graphs: Mapping[Path, Bars | HeatMap], texts: Mapping[str, str], out: Path) -> None:
    from feedline.bench.report.png_graphs import draw_all

    images = draw_all(graphs.values())
    files = {path: images[graph] for path, graph in graphs.items()}
    write_files(files | {Path(name): text.encode() for name, text in texts.items()}, out)
    with _as_storage_error(out):
        for path in list(earlier_graphs(out)):
            if path.relative_to(out) not in graphs:
                path.unlink(missing_ok=True)


@contextlib.contextmanager
def _as_storage_error(out: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        full = is_full(error)
        raise StorageError(
            f"The report cannot be written to {out}: {error.strerror or explain(error)}. "
            f"{'Free some space, or name' if full else 'Name'} another folder with "
            "`feedline report RESULTS --out DIR`."
        ) from error
