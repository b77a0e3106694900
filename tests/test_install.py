"""Installed outside the checkout, with no extras."""

import shutil
import sys
from pathlib import Path

import pytest
from support import ROOT, needs, run


def test_from_a_wheel_of_the_sdist_and_from_git():
    needs("git")
    if not (ROOT / ".git").exists():
        pytest.skip("not a git checkout")
    run(sys.executable, "-m", "build", "--outdir", Path("dist").resolve(), ROOT)
    run(sys.executable, "-m", "venv", "venv")
    for source in (next(Path("dist").glob("*.whl")), f"git+{ROOT.as_uri()}"):
        run("venv/bin/pip", "uninstall", "--yes", "fixedbp")
        run("venv/bin/pip", "install", "--no-compile", source)
        printed = run("venv/bin/fixedbp", "demo")
        assert " 0 mismatches" in printed
        assert "[sim]" in printed
        assert Path("fixedbp-demo/report.html").exists()
        shutil.rmtree("fixedbp-demo")
