import os
import re
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")
# Hypothesis also draws the literals of whichever of our modules are imported, so a test's examples
# would depend on the tests that its process ran before. It has no setting for that.
pytest.MonkeyPatch().setattr(providers, "_get_local_constants", providers.Constants)
# Hugging Face's libraries read these when they are imported.
os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")
pytest.register_assert_rewrite("tests.support")

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared():
    """The folder of public files, which lies beside the checkout."""
    folder = Path(os.environ.get("FEEDLINE_SHARED_DATA", SHARED))
    if not folder.is_dir():
        pytest.skip("the public files in ../shared/data are absent")
    return folder


@pytest.fixture(scope="session", params=["public", "synthetic"])
def corpus(request, tmp_path_factory):
    """The public files, and then their synthetic twins, which every clone has."""
    from tests.support.corpus import Corpus

    if request.param == "public":
        return Corpus(request.getfixturevalue("shared"), public=True)
    return Corpus(tmp_path_factory.mktemp("synthetic"), public=False)


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """A real S3 server on loopback, behind a proxy that logs requests. See support/s3.py."""
    from tests.support.s3 import serving

    with serving(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture(scope="session")
def gpt2():
    """The name of GPT-2's tokenizer, which now loads without a network."""
    from tests.support.tokenizers import downloaded

    return downloaded("openai-community/gpt2")


@pytest.fixture(scope="session", autouse=True)
def _own_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FEEDLINE_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("TF_CPP_MIN_LOG_LEVEL", "3")
        # No client may look for a cloud, or find the developer's own.
        for name in [n for n in os.environ if re.match("AWS_|MINIO_|AZURE_|GOOGLE_|S3_", n)]:
            patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_CONFIG_FILE", os.devnull)
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
        patch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")
        for name in ("RANK", "WORLD_SIZE", "TMP_DATA_DIRECTORY"):
            patch.delenv(name, raising=False)
        yield


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and os.environ.get("CI") and not item.get_closest_marker("gpu"):
        report.outcome = "failed"
        report.longrepr = f"In CI only GPU tests may skip: {report.longrepr}"
    return report
