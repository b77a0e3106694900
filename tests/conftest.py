import contextlib
import json
import os
import zlib
from dataclasses import replace
from pathlib import Path

import pytest
from click.testing import CliRunner
from support import SAVED

import fixedbp
from fixedbp import datasets
from fixedbp.checking import verify as verifying
from fixedbp.cli import main
from fixedbp.codegen.output.packages import LEVELS, PACKAGES


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """With FIXEDBP_NO_SKIPS, a missing tool or data set is a failure."""
    report = yield
    if report.skipped and os.environ.get("FIXEDBP_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"skipped: {report.longrepr}"
    return report


@pytest.fixture(autouse=True, scope="session")
def _shared_fixtures_write_outside_the_repository(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("shared")):
        yield


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CC", raising=False)


@pytest.fixture(autouse=True)
def _a_shorter_verify(request, monkeypatch):
    """Hundreds of tests call it, so they take turns at its levels and leave out its stand-ins."""
    if request.node.get_closest_marker("full_verify"):
        return
    skipped = LEVELS[zlib.crc32(request.node.name.encode()) % len(LEVELS)]
    packages = {
        name: replace(each, builds=tuple(b for b in each.builds if b != skipped) or each.builds)
        for name, each in PACKAGES.items()
    }
    monkeypatch.setattr(verifying, "PACKAGES", packages)
    monkeypatch.setattr(verifying, "STAND_INS", ())
    monkeypatch.setattr(verifying, "_HOST_STEPS", 2000)
    monkeypatch.setattr(verifying, "_HOST_READINGS", 50_000)


@pytest.fixture(scope="session")
def real_data():
    if not (folder := os.environ.get("FIXEDBP_REAL_DATA")):
        pytest.skip("set FIXEDBP_REAL_DATA to the folder of real data sets and models")
    return Path(folder)


@pytest.fixture(scope="session")
def workload(real_data):
    """Quantizes a benchmark workload."""

    def quantized(name, **options):
        folder = real_data.parent / "bench"
        data = folder / f"{name}_data.npz"
        return fixedbp.quantize(folder / f"{name}_model.npz", data=data, **options)

    return quantized


@pytest.fixture(scope="session")
def chars74k(real_data):
    return real_data / "chars74k" / "EnglishHnd-digits.tgz"


@pytest.fixture(scope="session")
def scans(chars74k):
    """The 550 Chars74K digits at half size, and their labels."""
    from PIL import Image

    part = datasets.read(chars74k, fixedbp.ReadOptions()).train
    return part.map_pictures(lambda grey: Image.fromarray(grey).reduce(2)), part.y


@pytest.fixture(scope="session")
def digits():
    """What `fixedbp train` writes, saved so that not every test has to train."""
    return fixedbp.load(SAVED / "digits.npz")


@pytest.fixture(scope="session")
def digits8(digits):
    return fixedbp.quantize(digits, bits=8)


class Cli:
    def run(self, *words):
        return CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)

    def __call__(self, *words):
        """Succeeds, and gives what it printed."""
        result = self.run(*words)
        assert result.exit_code == 0, result.output
        return result.stdout

    def json(self, *words):
        return json.loads(self(*words, "--json"))

    def fails(self, *words):
        """A check fails. Gives the message."""
        result = self.run(*words)
        assert result.exit_code == 1, result.output
        return result.stderr

    def refuses(self, *words):
        """Bad input: one message, nothing else, and no file changed. Gives the message."""
        before = _contents()
        result = self.run(*words)
        assert (result.exit_code, result.stdout) == (2, ""), result.output
        assert result.stderr.count("Error:") == 1
        assert _contents() == before
        return result.stderr


def _contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def cli():
    return Cli()
