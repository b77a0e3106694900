"""Models and data that are objects in Python."""

import io
import itertools
import shutil
import sys

import numpy as np
import pytest
from support import ROOT, random_model, run

import fixedbp

EXPORTED = ROOT / "tests" / "exported"
X = np.random.default_rng(0).normal(size=(60, 4)).astype(np.float32)
Y = (X[:, 0] > 0).astype(np.int64)


@pytest.fixture
def model():
    return random_model(np.random.default_rng(0), [4, 5, 2], ["relu", "none"])


def outputs(model, data):
    return np.array([each.outputs for each in fixedbp.predict(model, data)])


def test_a_converters_bytes_serve_wherever_its_file_does():
    content, file = (EXPORTED / "int8.tflite").read_bytes(), fixedbp.load(EXPORTED / "int8.tflite")
    x = np.load(EXPORTED / "expected.npz")["x"][:8]
    assert fixedbp.quantize(content).fingerprint == file.integers.fingerprint
    assert np.array_equal(outputs(bytearray(content), x), file.integers.run(x))
    assert fixedbp.inspect(content).figures["keeps_integers"]
    assert "model.c" in [path.name for path in fixedbp.emit_c(content, "out").written]


def test_an_onnx_proto_and_its_bytes():
    onnx = pytest.importorskip("onnx")
    proto, x = onnx.load(EXPORTED / "torch.onnx"), np.load(EXPORTED / "expected.npz")["x"][:8]
    expected, content = fixedbp.load(EXPORTED / "torch.onnx").run(x), proto.SerializeToString()
    for source in proto, content, io.BytesIO(content):
        assert np.array_equal(fixedbp.load(source).run(x), expected)
    assert proto.SerializeToString() == content
    fixedbp.save(proto, "float.npz")
    assert np.array_equal(fixedbp.load("float.npz").run(x), expected)


def test_a_keras_model_is_saved_by_keras():
    file = EXPORTED / "keras3_sequential.keras"
    members = {
        "__module__": "keras.src",
        "built": True,
        "save": lambda _, to: shutil.copy(file, to),
    }
    stand_in = type("Sequential", (), members)()
    assert fixedbp.inspect(stand_in).figures == fixedbp.inspect(file).figures
    stand_in.built = False
    with pytest.raises(fixedbp.InputError, match="no weights yet"):
        fixedbp.load(stand_in)


def test_other_objects_are_refused_by_name(model):
    for source, cause in ({}, "type dict is no model"), (b"abc", "neither a TFLite"):
        with pytest.raises(fixedbp.InputError, match=cause):
            fixedbp.load(source)
    refused = {
        "type int is no data": 3,
        "not all shaped alike": [[1, 2, 3, 4], [1]],
        "items are not all shaped alike": iter([X, X[:, :2]]),
        "gives no samples": iter(()),
        "3 arrays at a time": iter([(X, Y, Y)]),
    }
    for cause, data in refused.items():
        with pytest.raises(fixedbp.InputError, match=cause):
            fixedbp.predict(model, data)


def test_run_refuses_rows_of_another_width(model):
    for each in model, fixedbp.quantize(model, data=X, bits=8):
        with pytest.raises(fixedbp.InputError, match="the model takes 4"):
            each.run(X[:, :1])


def test_lists_and_generators_of_samples_or_batches(model):
    def representative():
        row = np.empty((1, 4), np.float32)
        for row[0] in X:
            yield [row]

    batches = [(X[n : n + 25], Y[n : n + 25]) for n in range(0, 60, 25)]
    for data in (
        X.tolist(),
        list(X),
        iter(X),
        iter(X.tolist()),
        representative,
        batches,
        iter(batches),
        zip(X, Y.tolist(), strict=True),
        list(zip(X, Y, strict=True)),
        ({"x": x, "y": y} for x, y in batches),
    ):
        assert outputs(model, data) == pytest.approx(model.run(X), abs=1e-6)
    from_arrays, from_batches = (fixedbp.quantize(model, data=d) for d in ((X, Y), iter(batches)))
    assert from_batches.fingerprint == from_arrays.fingerprint
    assert np.array_equal(from_batches.source.test.y, from_arrays.source.test.y)


def test_an_endless_loader_gives_some_samples_or_is_refused(model):
    fixed = fixedbp.quantize(model, data=itertools.cycle(X), bits=8)
    assert (
        "Took 10,000 batches or samples from the loader, the first." in fixed.source.history.notes
    )
    with pytest.raises(fixedbp.InputError, match="may be endless"):
        fixedbp.predict(model, itertools.cycle(X))


def test_a_huge_data_set_is_sampled_evenly(model):
    class Huge:
        def __len__(self):
            return 10**12

        def __getitem__(self, index):
            return np.full(4, index / len(self))

    fixed = fixedbp.quantize(model, data=Huge(), bits=8)
    assert fixed.source.calibration.x.max() > 0.9
    with pytest.raises(fixedbp.InputError, match="give a part of it"):
        fixedbp.train(Huge())


def test_a_data_frames_columns_go_by_their_names():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame(X, columns=["a", "b; c", "d e", "f"], index=np.arange(60)[::-1])
    labels = pandas.Series(np.where(Y, "yes", "no"), dtype="category")
    trained = fixedbp.train((frame, labels), epochs=2)
    assert (trained.classes, trained.front.columns.features) == (
        ("no", "yes"),
        tuple(frame.columns),
    )
    whole = frame.assign(kind=labels.to_numpy())
    assert np.array_equal(fixedbp.train(whole, epochs=2).run(X), trained.run(X))
    turned = frame[frame.columns[::-1]]
    for data in turned, (turned, labels), {"x": turned}, whole, pandas.DataFrame(X):
        assert outputs(trained, data) == pytest.approx(trained.run(X), abs=1e-5)
    assert list(frame.columns) == ["a", "b; c", "d e", "f"]


@pytest.mark.slow
def test_no_framework_is_imported_for_another_ones_objects():
    code = (
        "import sys, fixedbp;"
        f"fixedbp.quantize(open({str(EXPORTED / 'int8.tflite')!r}, 'rb').read());"
        "fixedbp.datasets.gather(iter([[1.0]]));"
        "print({'torch', 'keras', 'tensorflow', 'onnx', 'pandas', 'sklearn'} & set(sys.modules))"
    )
    assert run(sys.executable, "-c", code) == "set()\n"
