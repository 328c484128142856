import os
from pathlib import Path

import pytest
import yaml

import feedline as fl
from feedline.bench.suites import plan
from feedline.bench.suites.find_configs import choose_suites
from feedline.bench.suites.scratch_from_env import tmp_data_directory

OADAT = """\
suite_name: OADAT
dataset_type: oadat
path: /data/oadat
filename: scans.h5
key: sc,lv128_BP
batch_size: 8
num_threads: 3
"""
SHIPPED = ["TEST", "OADAT", "ICON", "ImageNet", "ShapeNet"]


@pytest.fixture(autouse=True)
def configs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "configs").mkdir()
    return tmp_path / "configs"


def test_without_configs_all_suites_are_the_shipped_ones(configs):
    configs.rmdir()
    suites = choose_suites([])
    assert [suite.name for suite in suites] == SHIPPED
    assert [suite.keywords["synthetic_samples"] for suite in suites] == [10_000, 128, 1000, 128, 48]
    assert [suite.batch_size for suite in suites] == [32, 32, 32, 32, 16]
    assert all(suite.shipped for suite in suites)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name_key", ["suite_name", "execution_name"])
def test_a_users_config_wins_over_the_shipped_one(configs, name_key, encoding):
    (configs / "mine.yml").write_text(
        OADAT.replace("suite_name", name_key), encoding, newline="\r\n"
    )
    suites = {suite.name: suite for suite in choose_suites([])}
    assert sorted(suites) == sorted(SHIPPED)
    mine = suites["OADAT"]
    assert (mine.shipped, mine.batch_size, mine.num_threads) == (False, 8, 3)
    assert mine.keywords == {
        "path": Path("/data/oadat"),
        "filename": "scans.h5",
        "key": ["sc,lv128_BP"],
    }


def test_another_spelling_of_the_name_still_means_the_users_data(configs):
    (configs / "a.yaml").write_text(OADAT.replace("OADAT", "Oadat").replace(" oadat", " OADAT"))
    assert [suite.name for suite in choose_suites(["OADAT"])] == ["Oadat"]


def test_configs_may_lie_in_another_folder(configs):
    (configs / "a.yaml").write_text(OADAT)
    configs.rename("elsewhere")
    assert choose_suites(["OADAT"], "elsewhere")[0].batch_size == 8
    with pytest.raises(fl.UsageError, match="nowhere cannot be listed"):
        choose_suites(["OADAT"], "nowhere")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("batch_size: 8\n", "", "'batch_size' is missing"),
        ("batch_size", "batchsize", "'batch_size' is missing. Did you mean it by 'batchsize'"),
        ("suite_name", "suitename", "'suite_name' is missing. Did you mean it by 'suitename'"),
        ("path: /data/oadat\n", "", "'path' is missing"),
        ("/data/oadat", "", "'path' is empty"),
        ("sc,lv128_BP", "[]", "'key' is empty"),
        ("filename", "file_name", "unknown key 'file_name'. Did you mean 'filename'"),
        ("key:", "amount: 4\nkey:", "unknown key 'amount'"),
        ("type: oadat", "type: odat", "unknown dataset_type 'odat'. Did you mean 'oadat'"),
        ("size: 8", "size: eight", "batch_size must be a whole number .* not 'eight'"),
        ("size: 8", "size: '8'", "batch_size must be a whole number without quotes"),
        ("size: 8", "size: 0", "batch_size must be a whole number of at least 1"),
        ("size: 8", "size: 010", "line 6: YAML reads 010 in batch_size as an octal"),
        ("threads: 3", "threads: yes", "num_threads must be a whole number .* not True"),
        ("sc,lv128_BP", "[a, 2]", "key must be a name or a list of names"),
        ("scans.h5", "[a, b]", "filename must be text"),
        ("key:", "batch_size: 4\nkey:", "line 7: the key 'batch_size' comes twice"),
        ("key:", "synthetic_samples: 4\nkey:", "Remove one of them"),
        ("key:", "execution_name: B\nkey:", "suite_name and execution_name differ"),
        ("name: OADAT", "name: ../up", "suite_name names a folder"),
        ("name: OADAT", "name: ..", "suite_name names a folder"),
        ("sc,lv128_BP", "[a", "line 6: this is no valid YAML"),
        ("scans.h5", "!!python/name:os.getcwd", "no valid YAML"),
        (OADAT, "- a list", "holds no suite"),
    ],
)
def test_a_wrong_config_is_refused_with_file_and_key(configs, old, new, message):
    (configs / "bad.yaml").write_text(OADAT.replace(old, new))
    with pytest.raises(fl.UsageError, match=rf"^configs/bad\.yaml.*{message}"):
        choose_suites([])


def test_two_suites_of_one_name_are_refused_only_when_asked_for(configs):
    for name in ("a.yaml", "b.yml"):
        (configs / name).write_text(OADAT)
    with pytest.raises(fl.UsageError, match=r"a\.yaml and configs/b\.yml share the suite_name"):
        choose_suites(["OADAT"])
    assert choose_suites(["TEST"])[0].name == "TEST"


def test_an_unknown_suite_gets_the_nearest_match():
    with pytest.raises(fl.UsageError, match=r"unknown suite 'ShapNet'\. Did you mean 'ShapeNet'"):
        choose_suites(["TEST", "ShapNet"])


def test_a_broken_config_stops_only_its_own_suite(configs):
    (configs / "scans.yaml").write_text(OADAT + "\t[broken")
    assert choose_suites(["TEST"])[0].name == "TEST"
    with pytest.raises(fl.UsageError, match=r"scans\.yaml"):
        choose_suites(["OADAT"])


@pytest.mark.parametrize(
    ("stem", "content"), [("oadat", "{"), ("scans", OADAT.replace(" OADAT", ""))]
)
def test_a_config_without_a_name_never_gives_way_to_synthetic_data(configs, stem, content):
    (configs / f"{stem}.yaml").write_text(content)
    with pytest.raises(fl.UsageError, match=rf"{stem}\.yaml"):
        choose_suites(["OADAT"])
    with pytest.warns(fl.FeedlineWarning, match=rf"{stem}\.yaml is left out"):
        assert choose_suites(["TEST"])[0].name == "TEST"


def test_the_test_data_set_ignores_path_filename_and_key(configs):
    keys = {"path": "/no/such/folder", "filename": "none.h5", "key": ["test"]}
    (configs / "a.yaml").write_text(
        yaml.safe_dump(yaml.safe_load(OADAT) | keys | {"dataset_type": "test"})
    )
    spec, defaults = plan.open_suite(choose_suites(["OADAT"])[0], {})
    assert spec.synthetic
    assert spec.open().take(range(defaults["samples"]))["test"].tolist() == list(range(10_000))


@pytest.mark.parametrize(("gpu", "devices"), [("", ("cpu",)), ("H100", ("cpu", "gpu"))])
def test_suites_have_dsi_benchs_defaults(configs, monkeypatch, gpu, devices):
    monkeypatch.setattr(plan, "describe_machine", lambda: {"gpu": gpu})
    (configs / "a.yaml").write_text(OADAT)
    settings = plan.suite_settings(choose_suites(["OADAT"])[0], {}, "ssd_")
    assert " ".join(settings.pop("formats")) == (
        "raw hdf5 zarr pickle npy npz tfrecord_single tfrecord_multi"
    )
    assert " ".join(settings.pop("consumers")) == (
        "python tensorflow tensorflow_sequence pytorch dali_pytorch dali_tensorflow"
    )
    assert settings == {
        "devices": devices,
        "return_types": ("python", "pytorch", "tensorflow"),
        "rounds": 3,
        "cache": ("cold",),
        "batch_size": 8,
        "workers": (3,),
        "name": "ssd_OADAT",
        "out": "results/ssd_OADAT",
        "scratch": "tmp",
        "scratch_name": "OADAT",
    }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_dotenv_is_read_without_changing_the_environment(monkeypatch, encoding):
    Path(".env").write_text('TMP_DATA_DIRECTORY="/with space/" # big\r\nOTHER=1\r\n', encoding)
    before = dict(os.environ)
    assert tmp_data_directory() == "/with space/"
    assert dict(os.environ) == before
    monkeypatch.setenv("TMP_DATA_DIRECTORY", "/wins")
    assert tmp_data_directory() == "/wins"


def test_a_virtual_environment_called_dotenv_is_no_setting():
    Path(".env").mkdir()
    assert tmp_data_directory() is None


@pytest.mark.parametrize("line", ['TMP_DATA_DIRECTORY="/open', "TMP_DATA_DIRECTORY: /a"])
def test_an_unreadable_setting_does_not_fall_back_to_another_disk(line):
    Path(".env").write_text(line)
    with pytest.raises(fl.UsageError, match=r"\.env: .* cannot be read"):
        tmp_data_directory()
