"""What the public functions return, as a prompt or a notebook shows it."""

from html.parser import HTMLParser

import numpy as np
import pytest
from support import random_model, toolchain

import fixedbp

CLASSES = ['"></iframe><script>alert(1)</script>', "a & b"]


@pytest.fixture
def data():
    x = np.random.default_rng(0).normal(size=(200, 40))
    return x, (x[:, 0] > 0).astype(int)


@pytest.fixture
def fixed(data):
    source = random_model(np.random.default_rng(0), [40, 8, 2], ["relu", "none"])
    return fixedbp.quantize(source, data=data, bits=8, classes=CLASSES)


@pytest.mark.slow
def test_models_and_results_print_in_a_few_lines(fixed, data, digits):
    toolchain("cortex-m4")
    predictions = fixedbp.predict(fixed, data)
    shown = {
        "Model: float, 2 layers": digits,
        "QuantizedModel: 2 layers, 336 weights": fixed,
        "layer 2: dense": fixedbp.inspect(fixed),
        "and 197 more samples": predictions,
        "Prediction(name='sample 0'": predictions[0],
        "model.h, model.c": fixedbp.emit_c(fixed, "out"),
        " 0 mismatches": fixedbp.verify(fixed, "out"),
        "cortex-m4: ": fixedbp.bench(fixed, ["cortex-m4"]),
        "the score went from": fixedbp.learn(
            fixed, (data[0], np.array(CLASSES)[data[1]]), epochs=1
        ),
    }
    for words, result in shown.items():
        assert words in repr(result) == str(result)
        assert len(repr(result)) < 1000 and repr(result).count("\n") < 10


def test_a_deep_networks_layers_are_cut_short():
    deep = random_model(np.random.default_rng(0), [3] * 31, ["relu"] * 30)
    assert repr(fixedbp.inspect(deep)).endswith("and 18 more layers, in figures['layers']")


def test_inspect_gives_the_commands_figures(fixed, cli):
    fixedbp.save(fixed, "quantized.npz")
    printed = cli.json("inspect", "--target", "cortex-m4")
    figures = fixedbp.inspect(fixed, target="cortex-m4").figures
    assert figures.keys() <= printed.keys()
    assert [each["kernel"] for each in figures["layers"]] == [
        e["kernel"] for e in printed["layers"]
    ]
    assert {"inspect", "__version__"} <= set(dir(fixedbp))


def test_a_report_shows_itself_inside_one_frame(fixed):
    def tags(text):
        found, parser = [], HTMLParser()
        parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
        parser.feed(text)
        return found

    report = fixedbp.report(fixed)
    ((tag, attributes),) = tags(report._repr_html_())
    assert (tag, attributes["srcdoc"], attributes["sandbox"]) == ("iframe", report.html, None)
    assert "alert(1)" in report.html and "script" not in dict(tags(report.html))
    assert repr(report) == f"Report: {report.figures['verdict']}"
