"""Regression and forecasts on recordings."""

import re
from pathlib import Path

import numpy as np
import pytest
from recorded import motion, read, sounds, table, untrained, write
from support import assert_c_is_exact

import fixedbp
from fixedbp import ReadOptions

LIFE = ReadOptions(target_columns=("life",))


def engine(seed, header="heat,shake,life"):
    """It gets hotter as its life runs out."""
    rng = np.random.default_rng(seed)
    life = np.minimum(np.arange(rng.integers(90, 120))[::-1], 80)
    noise = rng.normal(0, 1, (len(life), 2))
    return table(np.column_stack([600 - life / 8 + noise[:, 0], noise[:, 1], life]), header=header)


def test_a_target_is_its_columns_value_at_the_windows_end(cli):
    for seed in range(10):
        write(f"engines/{seed}.csv", engine(seed))
    trained = cli(
        "train", "engines", "--window", 16, "--stride", 1, "--target-column", "life", "--epochs", 60
    )
    assert "A regression of life, from heat, shake." in trained
    model = fixedbp.quantize("result.npz", bits=12)
    write("new.csv", text := engine(50))
    true = np.loadtxt("new.csv", delimiter=",", skiprows=1)[15:, 2]
    outputs = np.ravel([result.outputs for result in fixedbp.predict(model, "new.csv")])
    # One reading alone would miss by 8.
    assert (rmse := np.sqrt(np.mean((outputs - true) ** 2))) < 4
    assert fixedbp.report(model, "new.csv").figures["fixed_rmse"] == pytest.approx(rmse)
    # On the device there is no such column.
    write("bare.csv", "\n".join(line.rpartition(",")[0] for line in text.splitlines()))
    assert np.array_equal([r.outputs[0] for r in fixedbp.predict(model, "bare.csv")], outputs)
    assert {"model_stream_push", "model_decode"} <= {*assert_c_is_exact(model).functions}


def tide(count, level=0.0):
    rng, time = np.random.default_rng(count), np.arange(count)
    return np.column_stack([rng.normal(0, 1, count), level + np.sin(time / 4) + np.sin(time / 11)])


@pytest.mark.parametrize("header", [True, False])
def test_a_forecast_is_shown_beside_no_change(header, cli):
    def log(name, values):
        text = table(values, 1000 * np.arange(len(values)), header="wind,height")
        return write(name, text if header else text.partition("\n")[2])

    options = "--window", 12, "--stride", 1, "--horizon", 5, "--epochs", 60
    target = "height" if header else 3
    trained = cli.json("train", log("tide.csv", tide(600)), "--target-column", target, *options)
    assert trained["test_rmse"] < trained["test_no_change_rmse"] / 8
    assert 'RMSE of "no change"' in cli("quantize", "result.npz")
    heights = (values := tide(100).round(2))[:, 1]
    results = fixedbp.predict("quantized.npz", log("later.csv", values))
    assert len(results) == 89
    assert [result.outputs[0] for result in results[:-5]] == pytest.approx(heights[16:], abs=0.2)
    figures = fixedbp.report("quantized.npz", "later.csv", out="report.html").figures
    assert figures["samples"] == 84
    assert figures["no_change_rmse"] == pytest.approx(
        np.sqrt(np.mean((heights[16:] - heights[11:-5]) ** 2))
    )
    assert "no change" in Path("report.html").read_text()


@pytest.mark.parametrize("window", [2, 30, 301])
def test_a_trend_is_the_mean_and_the_least_squares_slope(window):
    signal = untrained(motion(), window, 7, "trend").front.signal
    values = read("motion").train.x[0].values[:window]
    means, slopes = signal.rows(values)[0].reshape(3, 2).T * signal.steps
    times = np.arange(window) - (window - 1) / 2
    assert means / window + signal.middles == pytest.approx(values.mean(axis=0), abs=0.01)
    expected = np.polyfit(times, values, 1)[0]
    assert slopes * 2**signal.shift / (2 * times @ times) == pytest.approx(expected, 0.01, 1e-4)


def test_a_target_follows_its_readings_to_another_rate():
    ramp = np.column_stack([np.sin(np.arange(200) / 3), np.arange(200) % 50])
    write("log.csv", table(ramp, 10 * np.arange(200), header="x,life"))
    (recording,) = read("log.csv", as_recordings=True, target_columns=("life",)).train.x
    assert recording.at_rate(50).piece(5, 8).targets.ravel().tolist() == [10, 12, 14]


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (motion, {"task": "regression"}, "a --target-column or a --horizon"),
        (sounds, {"horizon": 3}, "needs sensor logs"),
        (motion, {"horizon": 3, "task": "anomaly"}, "--horizon is for a regression"),
        (motion, {"horizon": 390, "window": 16}, "as long as a window and the --horizon"),
        (motion, {"horizon": 3, "read_options": LIFE}, "there is no column 'life'"),
        (motion, {"horizon": 3, "read_options": ReadOptions(("time_ms",))}, "--keep-column"),
    ],
)
def test_what_has_no_target_is_refused(data, options, message):
    with pytest.raises(fixedbp.InputError, match=message):
        fixedbp.train(data(), **options)


def pressure(rows, path="pressure.csv", step=1):
    """A reading every two hours."""
    times = np.arange(rows)
    lines = [f"{7200 * n},{101300 + 40 * np.sin(n / 9):.1f}" for n in times[::step]]
    return write(path, "\n".join(["time_s,pascals", *lines]))


@pytest.fixture(scope="module")
def forecaster():
    return fixedbp.train(pressure(400), window=16, stride=8, horizon=4, epochs=20)


def test_a_forecast_is_printed_in_full_and_says_where_it_is_from(forecaster, cli):
    fixedbp.save(forecaster, "result.npz")
    assert "to forecast 4 past each one's last" in cli("inspect", "result.npz")
    printed = cli.run("predict", "result.npz", pressure(27)).output
    assert re.search(r"@8: 1013\d\d", printed)
    assert "from 3 readings before the end" in " ".join(printed.split())
    assert "before the end" not in cli.run("predict", "result.npz", pressure(24)).output


def test_a_log_that_is_backward_or_too_short_gets_no_forecast(forecaster):
    with pytest.raises(fixedbp.InputError, match=r"pressure\.csv: its clock time_s falls"):
        fixedbp.predict(forecaster, pressure(40, step=-1))
    with pytest.raises(fixedbp.InputError, match="a window is 16 readings"):
        fixedbp.predict(forecaster, pressure(15))


def test_hours_between_readings_are_timed_exactly(forecaster):
    fixedbp.emit_c(fixedbp.quantize(forecaster, bits=16), "out", format="arduino")
    assert "SAMPLE_MICROSECONDS 7200000000UL" in Path("out/src/model_stream.h").read_text()
    sketch = Path("out/examples/model_stream/model_stream.ino").read_text()
    assert "micros()" not in sketch and "MICROSECONDS / 1000UL" in sketch
