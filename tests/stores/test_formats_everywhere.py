"""Every format reads the same from every kind of store."""

import pytest

import feedline as fl
from feedline.formats.registry import writable_names
from tests.formats.test_conformance import SMALL_BLOCKS, every_kind
from tests.support.values import assert_reads_as, assert_sample, samples_of


@pytest.mark.parametrize("format", writable_names())
def test_what_is_written_to_s3_reads_back_and_resumes_a_local_state(s3, tmp_path, format):
    columns, expected = every_kind()
    wanted = ["id", "large", "masked", "boxes", "text", "sparse"]
    data = fl.open(columns, columns=wanted).subset(range(9))
    expected = [{name: sample[name] for name in wanted} for sample in expected[:9]]
    options = SMALL_BLOCKS.get(format, {})
    remote = fl.write(data, s3.url(), format, storage_options=s3.direct_options, **options)
    assert_reads_as(remote, expected)
    fl.write(data, tmp_path / "out", format, **options)
    local = fl.open(f"direct://{tmp_path}/out")
    assert_reads_as(local, expected)
    first = fl.Loader(local, 2, shuffle=True)
    second = fl.Loader(
        fl.open(s3.upload(tmp_path / "out"), storage_options=s3.direct_options), 2, shuffle=True
    )
    loop = iter(first)
    next(loop)
    second.load_state_dict(first.state_dict())
    assert [b["id"].tolist() for b in second] == [b["id"].tolist() for b in loop]


FOLDERS = ["hdf5", "zarr", "npy", "tfrecord", "webdataset", "obj", "parquet"]


@pytest.mark.filterwarnings("ignore::feedline.FeedlineWarning")
@pytest.mark.parametrize("folder", FOLDERS)
def test_other_writers_files_read_as_they_do_locally(s3, corpus, folder):
    url, compared = s3.upload(corpus / folder), 0
    for path in [*sorted((corpus / folder).glob("*")), *sorted((corpus / folder).glob("*/*"))][:25]:
        try:
            local = fl.open(path)
            expected = samples_of(fl.Loader(local.subset(range(min(20, len(local)))), 8))
        except fl.FeedlineError:
            continue
        remote = fl.open(
            f"{url}/{path.relative_to(corpus / folder)}", storage_options=s3.direct_options
        )
        assert (remote.format, remote.schema, len(remote)) == (
            local.format,
            local.schema,
            len(local),
        )
        found = samples_of(fl.Loader(remote.subset(range(len(expected))), 8))
        for (_, ours), (_, theirs) in zip(found, expected, strict=True):
            assert_sample(ours, theirs)
        compared += 1
    assert compared
