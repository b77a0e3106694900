"""Imported models whose input is a window of readings."""

from pathlib import Path

import numpy as np
import pytest
from recorded import heard_in_c, imported, motion, swings, table, write
from support import quantize, run
from test_state import smoother

import fixedbp

LOG = "motion/slow/0.csv"


@pytest.mark.parametrize(
    ("shape", "options"), [((12, 3), {}), ((3, 12), {}), ((36,), {"features": "raw"})]
)
def test_its_windows_are_the_logs_rows(shape, options):
    motion()
    model = quantize(imported(shape), bits=8, data=LOG, stride=5, **options)
    windows = np.lib.stride_tricks.sliding_window_view(swings(400, 2), 12, axis=0)[::5]
    windows = windows if shape[0] == 3 else windows.swapaxes(1, 2)
    results = fixedbp.predict(model, LOG)
    assert np.allclose([each.inputs for each in results], windows.reshape(len(windows), -1))


def test_the_c_lays_out_a_window_as_pytorch_takes_it():
    motion()
    model = quantize(imported((3, 12)), bits=8, data=LOG, stride=5)
    (events,) = heard_in_c(model, [(100 * swings(400, 2)).round()])
    assert events == [(each.index, each.seconds) for each in fixedbp.predict(model, LOG).events]
    assert events


def test_a_state_is_kept_or_reset_as_predict_does():
    values = np.random.default_rng(0).normal(0, 2, (200, 3)).round(2)
    log, found = write("log.csv", table(values, 20 * np.arange(200))), []
    for options in ({"stride": 1}, {"stride": 2, "reset_every": 1}):
        model = quantize(smoother("classification", 3), data=log, **options)
        (events,) = heard_in_c(model, [(100 * values).round()])
        assert events == [(each.index, each.seconds) for each in fixedbp.predict(model, log).events]
        found.append(events)
    assert all(found)
    with pytest.raises(fixedbp.InputError, match="give --reset-every 1"):
        quantize(smoother(size=3), data=log, stride=2)
    with pytest.raises(fixedbp.InputError, match="for each window or never"):
        quantize(smoother(size=3), data=log, stride=1, reset_every=5)


def test_what_the_shape_does_not_show_is_asked_for():
    motion()
    for shape, data, options, words in (
        ((12, 3), "motion", {}, "--stride"),
        ((12, 3), LOG, {}, "--stride"),
        ((36,), LOG, {"stride": 5}, "give --features raw"),
        ((12, 2), LOG, {"stride": 5}, r"rows of 3 channels \(ax, ay, az\)"),
    ):
        with pytest.raises(fixedbp.InputError, match=words):
            quantize(imported(shape), data=data, **options)


@pytest.mark.parametrize(("rate", "microseconds"), [(8000, "125UL"), (16000, None)])
def test_a_period_is_in_microseconds_only_if_they_are_whole(rate, microseconds):
    np.savetxt("log.csv", swings(99, 2), "%.2f", ",")
    options = {"stride": 5, "read_options": fixedbp.ReadOptions(sample_rate=rate)}
    fixedbp.emit_c(quantize(imported((12, 3)), bits=8, data="log.csv", **options), "out")
    lines = run("gcc", "-dM", "-E", Path("out/model_stream.h")).splitlines()
    macros = dict(line.split()[1:3] for line in lines if "_SAMPLE_" in line)
    assert macros.get("MODEL_SAMPLE_MICROSECONDS") == microseconds
    assert macros["MODEL_SAMPLE_NANOSECONDS"] == f"{10**9 // rate}UL"
