"""The front ends of imported models of sound, against the libraries that define them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from pymicro_features import MicroFrontend
from recorded import heard_in_c, imported, recipe, voice, wav, write
from support import SANITIZED, STRICT, assert_c_is_exact, needs, quantize, run, toolchain

import fixedbp
from fixedbp.frontends.signals import micro

WORDS = {"yes": 9, "silence": 10, "noise": 11}
LIBROSA = {"sr": 16000, "n_fft": 256, "hop_length": 100, "n_mels": 20}
RECIPES = {
    "micro": ((4, 40), None),
    "kws": ((6, 10, 1), None),
    "centred MFCCs": ((5, 12), LIBROSA | {"win_length": 201, "n_mfcc": 5, "ref": "max"}),
    "plain bands": ((6, 20), LIBROSA | {"win_length": 200, "center": False, "top_db": "none"}),
}


def listening(name):
    shape, keys = RECIPES[name]
    features = recipe("librosa", **keys) if keys else name.replace("micro", "micro:10")
    return quantize(imported(shape), bits=8, data=wav(voice()), features=features)


def hard_sounds():
    """Some are flat once windowed, which makes the FFT's words wrap."""
    rng, time = np.random.default_rng(0), np.arange(4800)
    waves = np.sign(np.sin(np.outer(rng.integers(1, 256, 60), time[:480]) * np.pi / 256 + 1))
    flat = np.clip(waves * 254 * 4096 / np.maximum(micro.HANN, 1), -32768, 32767).ravel()
    sizes = np.repeat(2 ** np.arange(16), 800)
    noises = rng.uniform(-sizes, sizes), rng.choice([-32768, 32767], 4800)
    ends = 0 * time, 0 * time - 32768, np.where(time % 8 < 4, 32767, -32768)
    return np.concatenate([voice(), *noises, *ends, flat]).astype(np.int16)


def test_the_microfrontend_has_the_bits_of_pymicro_features():
    samples, oracle, rows, at = hard_sounds(), MicroFrontend(), [], 0
    while at + 160 <= len(samples):
        result = oracle.process_samples(samples[at : at + 160].tobytes())
        rows, at = rows + [result.features] * bool(result.features), at + result.samples_read
    results = fixedbp.predict(listening("micro"), wav(samples))
    for result in results:
        first = int(result.name.rpartition("@")[2]) // 160
        assert np.array_equal(result.inputs, np.ravel(rows[first : first + 4]))
    assert len(results) > 150


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("micro", None),
        pytest.param("centred MFCCs", None, marks=pytest.mark.slow),
        pytest.param("kws", "cortex-m55", marks=pytest.mark.slow),
        pytest.param("plain bands", "atmega2560", marks=pytest.mark.slow),
    ],
)
def test_the_c_is_exact_and_clean_and_never_overflows(name, target, monkeypatch):
    needs("clang++")
    monkeypatch.setenv("CC", f"{SANITIZED} -O0")
    model, options = listening(name), {"target": target} if target and toolchain(target) else {}
    result = assert_c_is_exact(model, wav(hard_sounds()), **options)
    assert {"model_listen", "model_stream_push_block"} < {*result.functions}
    fixedbp.emit_c(model, "out", **options)
    for compiler in (["gcc", "-std=c99"], ["clang++", "-x", "c++"]):
        run(*compiler, *STRICT, "-fsyntax-only", "out/model_stream.c")


def test_the_recipe_of_kws_is_tf_signals():
    samples = voice(15840)
    frames = np.lib.stride_tricks.sliding_window_view(samples / samples.max(), 480)[::320]
    magnitudes = np.abs(np.fft.rfft(frames * np.hanning(481)[:-1], 512))
    edges = np.linspace(*np.log1p(np.array([20, 4000]) / 700), 42)
    mels = np.log1p(np.arange(257) * 16000 / 512 / 700)
    bands = magnitudes @ np.array([np.interp(mels, edges[n:][:3], [0, 1, 0]) for n in range(40)]).T
    cosines = np.cos(np.outer(np.arange(40) + 0.5, range(10)) * np.pi / 40)
    true = np.log(bands + 1e-6) @ cosines * np.sqrt(2 / 40)
    model = quantize(imported((49, 10, 1)), bits=8, data=wav(samples), features="kws")
    assert fixedbp.predict(model, wav(samples))[0].inputs == pytest.approx(true.ravel(), abs=0.1)


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"n_fft": 512, "hop_length": 160, "win_length": 401, "n_mels": 40, "n_mfcc": 13},
        LIBROSA | {"center": False, "win_length": 200, "htk": True, "norm": "none", "ref": "max"},
        LIBROSA | {"power": 1, "fmin": 300, "fmax": 3400, "top_db": "none", "amin": 1e-4},
    ],
)
def test_a_recipe_is_librosas(keys):
    import librosa

    keys, samples = {"sr": 16000} | keys, voice(8000)
    words = {"none": None, "max": np.max}
    given = {key: words.get(value, value) for key, value in keys.items()}
    decibels = {key: given.pop(key) for key in ("ref", "amin", "top_db") if key in given}
    count = given.pop("n_mfcc", None)
    true = librosa.feature.melspectrogram(y=samples / 32768, **given)
    true = librosa.power_to_db(true, **decibels)
    true = librosa.feature.mfcc(S=true, n_mfcc=count) if count else true
    features = recipe("librosa", **keys)
    model = quantize(imported(true.shape), bits=8, data=wav(samples), features=features)
    errors = np.abs(fixedbp.predict(model, wav(samples))[0].inputs - true.ravel())
    assert np.quantile(errors, 0.99) < min(np.ptp(true) / 255, 0.5)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"n_fft": 400}, "a power of two"),
        ({"window": "hamming"}, "window is not one of librosa's keys"),
        ({"center": "false"}, "center is true or false"),
        ({"n_mels": 0}, "n_mels is a whole number"),
        ({"fmax": 9000}, "half the rate"),
        ({"n_mels": 21}, "takes 6x20, which is no window of rows of 21"),
    ],
)
def test_a_recipe_that_cannot_be_followed_is_refused(keys, message):
    with pytest.raises(fixedbp.InputError, match=message):
        quantize(imported((6, 20)), features=recipe("librosa", **LIBROSA | keys))


def test_a_front_end_is_never_guessed():
    model, sound = imported((6, 40)), wav(voice())
    for options in ({}, {"stride": 320}):
        with pytest.raises(fixedbp.InputError, match="--features micro"):
            quantize(model, data=sound, **options)
    with pytest.raises(fixedbp.InputError, match="micro:10 or micro:20"):
        quantize(model, data=sound, features="micro")
    with pytest.raises(fixedbp.InputError, match="a multiple of 160"):
        quantize(model, data=sound, features="micro:10", stride=100)


def test_a_model_file_keeps_its_front_end():
    for model in map(listening, RECIPES):
        fixedbp.save(model, "saved.npz")
        assert fixedbp.load("saved.npz").source.front.signal == model.source.front.signal


@pytest.mark.parametrize(
    "manifest",
    [
        "okay_nabu/okay_nabu.json",
        pytest.param("hey_jarvis/hey_jarvis.json", marks=pytest.mark.slow),
        pytest.param("alexa_v1/alexa.json", marks=pytest.mark.slow),
    ],
)
def test_a_wake_word_fires_as_on_its_device(manifest, real_data):
    manifest = real_data / "recurrent" / manifest
    model, expected = fixedbp.quantize(manifest), np.load(manifest.with_name("expected.npz"))
    clips = sorted((real_data / "recurrent" / "speech").glob("*.wav"))
    sounds = (soundfile.read(clip, dtype="int16")[0] for clip in clips)
    for clip, events in zip(clips, heard_in_c(model, sounds), strict=True):
        results = fixedbp.predict(model, clip)
        assert len(events) == expected[f"{clip.stem}.fires"]
        assert events == [(each.index, each.seconds) for each in results.events]
        if "v1" not in manifest.parent.name:  # Those features are TensorFlow's.
            inputs = [each.raw_input for each in results]
            assert np.array_equal(inputs, expected[f"{clip.stem}.x"].reshape(-1, 120))


def test_a_manifest_is_followed_or_refused(real_data):
    folder = real_data / "recurrent" / "okay_nabu"
    shutil.copy(folder / "okay_nabu.tflite", ".")
    entries = json.loads((folder / "okay_nabu.json").read_text())
    entries["model"] = "https://example.com/models/okay_nabu.tflite"
    model = fixedbp.quantize(write("word.json", json.dumps(entries)))
    assert model.source.classes[1] == "Okay Nabu"
    assert vars(model.source.head.events) == {
        "threshold": 247 * 128,
        "windows": 5,
        "hold_off": 33,
        "background": (0,),
        "has_pauses": False,
    }
    assert fixedbp.quantize(model, decision_threshold=0.75).source.head.events.threshold == 24576
    del entries["micro"]["feature_step_size"]
    with pytest.raises(fixedbp.InputError, match='"feature_step_size" must be a whole number'):
        fixedbp.quantize(write("word.json", json.dumps(entries)))


@pytest.mark.slow
def test_a_wake_word_takes_under_half_of_its_peers_instructions(real_data):
    limits, folder = {"cortex-m4": 196_000, "cortex-m0plus": 518_500}, real_data / "recurrent"
    toolchain("cortex-m4")
    model = fixedbp.quantize(folder / "okay_nabu" / "okay_nabu.json")
    for cost in fixedbp.bench(model, list(limits)).targets:
        assert cost.mismatches == 0
        assert cost.instructions < cost.stream.instructions_with_network < limits[cost.target]


def test_micro_speech_hears_yes_and_no(real_data, cli):
    folder = real_data / "recurrent" / "micro_speech"
    options = "--features micro --classes silence,unknown,yes,no --background silence"
    cli("quantize", folder / "micro_speech_quantized.tflite", *options.split())
    events = cli.json("predict", "quantized.npz", *sorted(folder.glob("*1000ms.wav")))["events"]
    found = [(Path(each["name"]).name, each["label"]) for each in events]
    assert found == [("no_1000ms.wav@0", "no"), ("yes_1000ms.wav@0", "yes")]


def test_kws_hears_yes(real_data):
    """Its float model takes the "no" of these clips for "go", with float features too."""
    model = fixedbp.quantize(real_data / "cnn" / "kws" / "model_int8.tflite", features="kws")
    clips = (real_data / "recurrent" / "micro_speech" / f"{word}_1000ms.wav" for word in WORDS)
    assert [each.index for each in fixedbp.predict(model, *clips)] == [*WORDS.values()]
