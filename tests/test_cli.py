"""What holds for every command."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from support import SAVED, run

import fixedbp


@pytest.fixture
def project(cli):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(100, 4))
    np.savez("data.npz", x_train=x, y_train=x[:, :3].argmax(axis=1))
    return {
        "train": cli.json("train", "data.npz", "--epochs", 100, "--hidden", 8),
        "quantize": cli.json("quantize", "result.npz"),
        "emit-c": cli.json("emit-c"),
    }


def test_json_has_the_promised_keys(cli, project):
    results = project | {
        name: cli.json(name) for name in ("verify", "report", "inspect", "targets")
    }
    results["sample"] = cli.json("predict", "quantized.npz", "data.npz")["samples"][0]
    figures = {"constant_bytes", "float_accuracy", "fixed_accuracy", "agreement", "error_bound"}
    promised = {
        "train": {"test_accuracy", "test_samples", "epochs", "loss"},
        "quantize": figures,
        "report": figures,
        "verify": {"samples", "mismatches"},
        "sample": {"outputs", "label", "index", "raw_input", "raw_output"},
    }
    for name, keys in promised.items():
        assert keys <= set(results[name])
    assert results["inspect"]["layers"][0]["kernel"] == "multiply_lanes"
    json.dumps(results, allow_nan=False)


def test_each_command_names_the_next(cli, project):
    words, seen = ["train", "data.npz", "--epochs", 50, "--out", "my model.npz"], []
    while words[0] != "bench":
        seen.append(words[0])
        words = shlex.split(cli(*words).splitlines()[-1].removeprefix("Next: fixedbp "))
    assert seen == ["train", "quantize", "emit-c", "verify", "report"]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train missing", "missing: no such file"),
        ("train data.npz --hidden 8,x", "--hidden"),
        ("train data.npz --hidden 0", "at least one"),
        ("train data.npz --rate nan", "finite"),
        ("train data.npz --out data.npz", "--force"),
        ("train data.npz --out firmware_out", "is a folder"),
        ("train data.npz --out data.npz/x.npz", "not a folder"),
        ("train data.npz --init result.npz --hidden 9", "--init"),
        ("train result.npz", "a model, not data"),
        ("quantize data.npz", "looks like data"),
        ("quantize result.npz --q 8,8", "not a Q format"),
        ("quantize result.npz --q 8.8 --bits 8", "choose one"),
        ("quantize result.npz --bits 1", "from 2 to 32"),
        ("quantize result.npz --max-bytes 0", "above zero"),
        ("quantize result.npz --input-range 2 1", "lower first"),
        ("emit-c result.npz", "fixedbp quantize result.npz"),
        ("emit-c --target z80", "cortex-m4"),
        ("emit-c --out data.npz", "not a folder"),
        ("emit-c --rate 0.1", "--learn"),
        ("verify --firmware nowhere", "emit-c"),
        ("bench --target portable", "verify"),
        ("report --out quantized.npz", "--force"),
        (
            f"predict {SAVED / 'digits.npz'} data.npz",
            "4 features a sample, but the model takes 256",
        ),
        ("learn data.npz --q 16.16", "up to 16 bits"),
        ("restore data.npz", "CRC"),
    ],
)
def test_mistakes_get_one_message_and_change_nothing(cli, project, command, cause):
    assert cause in cli.refuses(*command.split(), "--json")


def test_help_loads_no_heavy_library():
    code = "import sys, fixedbp.cli; print(*sys.modules)"
    assert not {"numpy", "scipy", "rich", "jinja2"} & set(run(sys.executable, "-c", code).split())


def test_the_api_and_a_pipe_get_no_progress_bar(project, capfd):
    fixedbp.report(fixedbp.quantize(fixedbp.train("data.npz", epochs=2)))
    assert tuple(capfd.readouterr()) == ("", "")
    command = [sys.executable, "-m", "fixedbp", "train", "data.npz", "--epochs", "2", "--json"]
    done = subprocess.run(command, capture_output=True, check=True)
    assert (json.loads(done.stdout)["epochs"], done.stderr) == (2, b"")


def test_a_large_test_set_is_kept_as_a_sample_and_that_is_said(cli):
    x = np.random.default_rng(0).normal(size=(12_000, 2))
    np.savez("data.npz", x_train=x, y_train=x[:, 0] > 0, x_test=x, y_test=x[:, 0] > 0)
    assert "10,000 of 12,000" in cli("train", "data.npz", "--epochs", 1)
    assert Path("result.npz").stat().st_size < 300_000


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("model.npz", "models.store.FixedNetwork.linked"),
        ("data.xlsx", "datasets.tables.workbook._grid"),
    ],
)
def test_a_fault_of_fixedbp_is_not_blamed_on_the_file(name, function, digits8, monkeypatch):
    fixedbp.save(digits8, "model.npz")
    book = openpyxl.Workbook()
    book.active.append([1, 2])
    book.save("data.xlsx")
    monkeypatch.setattr(f"fixedbp.{function}", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        fixedbp.predict("model.npz", name)
