"""model_prepare_frame, in C, against what `predict` makes of the same picture."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from graphs import Graph
from PIL import Image
from support import SANITIZED, SAVED, STRICT, emulated, needs, quantize, run, toolchain

import fixedbp
from fixedbp.checking.calls import differences
from fixedbp.checking.compilers import Compiler
from fixedbp.checking.frame_cases import frame_call, frame_calls, noise_call, refused
from fixedbp.checking.host import Host
from fixedbp.checking.meter import Meter
from fixedbp.codegen.output.camera import Reciprocal
from fixedbp.codegen.targets import EMULATED, MSP430
from fixedbp.frontends.pictures.pixel_formats import PixelFormat
from fixedbp.models.camera import Camera
from fixedbp.numeric.scaling import Scaling

FILES = [Path("out/model.h"), Path("out/model_prepare.c")]
IMAGENET = {"pixel_mean": (0.485, 0.456, 0.406), "pixel_std": (0.229, 0.224, 0.225)}
MODELS = {
    "colour": ((9, 37, 3), {"bits": 8}),
    "planes": ((3, 11, 8), {"bits": 12, "bgr": True, "resize": "area", **IMAGENET}),
    "grey": ((17, 19, 1), {"q": "4.4", "pixel_mean": 0.5, "pixel_std": 0.5}),
    "nearest": ((8, 35, 3), {"bits": 8, "resize": "nearest", "bgr": True, "pixel_mean": 0.5}),
    "grey area": ((8, 9), {"q": "16.16", "resize": "area"}),
    "flat": ((30,), {"bits": 8}),
}


def picture_model(shape):
    model = Graph((1, 1, int(np.prod(shape)))).dense(3).model()
    return model.with_front(shape=shape, channels_first=shape[0] == 3)


def emitted(kind, **options):
    shape, formats = MODELS[kind]
    model = quantize(picture_model(shape), pixel_scale=1 / 255, **formats)
    fixedbp.emit_c(model, "out", **options)
    return Camera.of(model)


def assert_exact_under_sanitizers(calls):
    host = Host(Compiler(tuple(SANITIZED.split())), FILES, "model", Path(), 1_000_000)
    assert differences(calls, host.run(calls, "-O1"), "model") == {}


@pytest.mark.parametrize("kind", MODELS)
def test_every_format_on_odd_sizes_and_strides(kind):
    camera = emitted(kind, optimize="size" if kind in ("flat", "grey area") else "speed")
    calls = list(frame_calls(camera, [], None))
    for width, height, padding in (1, 1, 0), (2, 1, 1), (3, 5, 2), (7, 64, 7), (161, 3, 0):
        calls += [noise_call(camera, width, height, each, padding) for each in PixelFormat]
    good = calls[0]
    width, height, stride, _ = good.numbers
    bad = [(-1, height, stride, 0), (width, 0, stride, 0), (width, height, -stride, 0)]
    bad += [(4097, 1, 4097, 0), (1, 4097, 1, 0), (width, height, 2**31 - 1, 7), (1, 1, 3, 5)]
    bad += [(5, 5, 5, 0)] * (kind == "flat")
    assert_exact_under_sanitizers(calls + [refused(good, *numbers) for numbers in bad])
    run("gcc", "-std=c99", *STRICT, "-fsyntax-only", FILES[1])


@pytest.mark.parametrize("kind", MODELS)
def test_the_reference_is_what_predict_makes_of_the_picture(kind, cli):
    shape, formats = MODELS[kind]
    model = quantize(picture_model(shape), pixel_scale=1 / 255, **formats)
    size = (5, 6) if kind == "flat" else (23, 31)
    picture = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
    Image.fromarray(picture).save("frame.png")
    fixedbp.save(model, "quantized.npz")
    (sample,) = cli.json("predict", "quantized.npz", "frame.png")["samples"]
    assert sample["raw_input"] == Camera.of(model).input_for(picture).tolist()


def test_the_formats_mean_what_their_documents_say():
    def colours(format, *row):
        width = len(row) * 2 // format.row_bytes(2)
        return format.picture(np.array([row], np.uint8), width)[0].tolist()

    widened = [[255, 0, 0], [0, 255, 0], [132, 130, 8]]
    assert colours(PixelFormat.RGB565, 0x00, 0xF8, 0xE0, 0x07, 0x01, 0x84) == widened
    assert colours(PixelFormat.RGB565_SWAPPED, 0xF8, 0x00, 0x07, 0xE0, 0x84, 0x01) == widened
    assert colours(PixelFormat.BGR888, 1, 2, 3) == [[3, 2, 1]]
    # BT.601's white, black, and red at three quarters.
    assert colours(PixelFormat.YUYV_LIMITED, 235, 128, 16, 128) == [[255] * 3, [0] * 3]
    assert colours(PixelFormat.YUYV_LIMITED, 65, 100, 65, 212)[0] == pytest.approx(
        [191, 0, 0], abs=1
    )
    rows = np.random.default_rng(0).integers(0, 256, (50, 200), np.uint8)
    planes = rows[:, ::2], rows[:, 1::4].repeat(2, 1), rows[:, 3::4].repeat(2, 1)
    jpeg = Image.merge("YCbCr", list(map(Image.fromarray, planes))).convert("RGB")
    assert np.abs(PixelFormat.YUYV.picture(rows, 100) - np.asarray(jpeg, int)).max() <= 1


def test_a_reciprocal_is_exact_for_every_sum():
    found = {total: Reciprocal.of(total) for total in range(4, 1400, 4)}
    assert None in found.values() and found[4 * 96] and found[4 * 225]
    for total, reciprocal in found.items():
        if reciprocal:
            first_shift, multiplier, shift = reciprocal
            sums = np.arange(256 * total, dtype=np.uint32)
            assert np.array_equal((sums >> first_shift) * multiplier >> shift, sums // total)


def test_verify_finds_a_wrong_frame_and_takes_the_users_pictures():
    model = emitted("colour").model
    Image.new("RGB", (50, 21), "teal").save("teal.png")
    FILES[1].write_text(FILES[1].read_text().replace("green = bytes[1]", "green = bytes[0]"))
    result = fixedbp.verify(model, "out", data="teal.png")
    assert result.differences[0].startswith("teal.png: model_prepare_frame gives")


def test_a_note_says_why_a_model_has_none():
    model = picture_model((8, 8))
    each_pixel = model.with_front(scaling=Scaling(np.linspace(0, 0.5, 64), np.ones(64)))
    old = fixedbp.load(SAVED / "version2_pictures.npz")
    for source, cause in (each_pixel, "scales each pixel differently"), (old, "Pillow's filter"):
        fixed = quantize(source, bits=8, pixel_scale=1 / 255) if source is each_pixel else source
        assert cause in fixedbp.emit_c(fixed, cause).notes[-1]
        assert not Path(cause, "model_prepare.c").exists()


def test_a_scaling_in_the_model_goes_into_the_table():
    scaling = Scaling(np.tile([0.4, 0.5, 0.6], 64), np.tile([0.2, -0.3, 0.25], 64))
    source = picture_model((8, 8, 3)).with_front(scaling=scaling)
    fixedbp.emit_c(model := quantize(source, bits=8, pixel_scale=1 / 255), "out")
    assert_exact_under_sanitizers([noise_call(Camera.of(model), 8, 8, PixelFormat.RGB888)])


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["planes", "colour"])
def test_the_largest_white_frame_does_not_overflow(kind):
    camera = emitted(kind)
    white = frame_call(camera, "white", np.full((1, 1), 255, np.uint8), 1, PixelFormat.GREY)
    frame = np.full(4096 * 4096, 255, np.uint8)
    assert_exact_under_sanitizers([replace(white, input=frame, numbers=(4096, 4096, 4096, 0))])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("core", "kind"),
    [*zip(EMULATED, 3 * list(MODELS), strict=False), (MSP430, "planes"), (MSP430, "grey")],
    ids=lambda each: getattr(each, "name", each),
)
def test_each_core_gives_the_same_within_the_stated_stack(core, kind):
    tools = toolchain(core)
    camera = emitted(kind, target="portable" if core is MSP430 else core)
    calls = list(frame_calls(camera, [], tools.target))
    machine = emulated(camera.model, tools, FILES, calls)
    allowed = re.search(r"STACK_BYTES (\d+)", FILES[0].read_text())[1]
    assert machine.paint(calls[6])[1] <= min(int(allowed), 576)


@pytest.mark.slow
def test_it_is_clean_in_strict_compilers():
    needs("clang")
    for kind in MODELS:
        emitted(kind, force=True)
        run("clang", "-x", "c++", "-std=c++11", *STRICT, "-fsyntax-only", FILES[1])
        run("clang", "--target=msp430", "-ffreestanding", *STRICT, "-fsyntax-only", FILES[1])


@pytest.mark.slow
def test_a_qvga_frame_takes_under_850_000_instructions_for_96x96():
    graph = Graph((96, 96, 3))
    source = graph.dense(2).model().with_front(shape=(96, 96, 3))
    fixedbp.emit_c(
        model := quantize(source, bits=8, pixel_scale=1 / 255), "out", target="cortex-m4"
    )
    meter = Meter(toolchain("cortex-m4"), "-O2", Path(), model.network.work)
    formats = PixelFormat.RGB565, PixelFormat.RGB565_SWAPPED
    calls = [noise_call(Camera.of(model), 320, 240, each) for each in formats]
    instructions, _ = meter.costs(meter.start(FILES, [calls[0].function]), calls)
    assert instructions.sum(axis=1).max() < 850_000 and not meter.differences


@pytest.mark.slow
def test_bench_shows_it(cli):
    toolchain("cortex-m4")
    fixedbp.save(emitted("nearest").model, "quantized.npz")
    printed = cli("bench", "--target", "cortex-m4")
    assert re.search(r"model_prepare_frame, instructions +[1-9]", printed)
    assert "was given a 320x240 frame in RGB565." in printed
