"""Whole dense networks, on each kind of input. test_kernels.py has single layers."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest
from support import (
    assert_c_is_exact,
    emulated,
    network_calls,
    plain_model,
    quantize,
    random_inputs,
    random_model,
    toolchain,
)

import fixedbp
from fixedbp.checking.calls import differences
from fixedbp.checking.compilers import host_compiler
from fixedbp.checking.host import Host
from fixedbp.codegen.plan.choosing import make_plan
from fixedbp.codegen.targets import EMULATED, TUNED

LEVELS = ["-O0", "-Os", "-O2", "-O3"]
CASES = {
    "bits": {"bits": 8},
    "sparse": {"bits": 4},
    "signed sparse": {"q": "6.10"},
    "dense": {"bits": 2},
}


@cache
def model_for(kind):
    rng = np.random.default_rng(0)
    source = random_model(rng, [33, 17, 9, 5], ["tanh", "relu", "none"], task="classification")
    return quantize(source, data=random_inputs(rng, kind, 33), **CASES[kind])


def source_of(model, target, **options):
    fixedbp.emit_c(model, "out", target=target, **options)
    return [Path("out/model.c")]


@pytest.mark.parametrize("kind", CASES)
@pytest.mark.parametrize("target", EMULATED)
def test_on_its_core(target, kind):
    model, turn = model_for(kind), list(CASES).index(kind) + EMULATED.index(target)
    files, calls = source_of(model, target), network_calls(model, 4)
    tools = toolchain(target, "clang" if TUNED[target].zig_flags and turn % 3 == 0 else "gcc")
    machine = emulated(model, tools, files, calls, LEVELS[turn % 4])
    assert differences(calls[:1], [machine.watch(calls[0])[0]], "model") == {}


@pytest.mark.parametrize("kind", CASES)
@pytest.mark.parametrize("target", ["portable", "cortex-m0plus", "cortex-m4", "atmega328p"])
def test_plain_c_on_this_computer(target, kind):
    model = model_for(kind)
    files, calls = [*source_of(model, target), Path("out/model.h")], network_calls(model, 100)
    host = Host(host_compiler(), files, "model", Path(), model.network.work)
    assert differences(calls, host.run(calls), "model") == {}


@pytest.mark.parametrize("bits", [2, 4, 8, 16])
def test_for_size_the_constants_take_the_stated_bytes(bits):
    rng = np.random.default_rng(bits)
    source = random_model(rng, [35, 9, 3], ["sigmoid", "none"])
    model = quantize(
        source, bits=bits, data=random_inputs(rng, "bits" if bits in (4, 8) else "dense", 35)
    )
    for target in TUNED.values():
        assert make_plan(model, target, "size").constant_bytes == model.constant_bytes
    for target in EMULATED[bits % 5 - 1 :: 4]:
        files = source_of(model, target, optimize="size")
        emulated(model, toolchain(target), files, network_calls(model), LEVELS[bits % 3])


@pytest.mark.parametrize("target", TUNED)
def test_a_layer_of_zeros(target):
    source = plain_model(
        ["relu", "sigmoid"], W1=np.zeros((9, 17)), W2=np.ones((17, 3)), b2=[0, 1, 0]
    )
    model = quantize(source, bits=8, data=np.zeros((4, 9)))
    assert fixedbp.predict(model, np.ones((1, 9)))[0].index == 1
    assert_c_is_exact(model, target=target)


@pytest.mark.slow
@pytest.mark.parametrize("optimize", ["speed", "size"])
def test_constants_past_64_kb_on_the_atmega2560(optimize):
    rng = np.random.default_rng(0)
    source = random_model(rng, [300, 200, 40, 3], ["relu", "sigmoid", "none"])
    model = quantize(source, q="4.12", data=random_inputs(rng, "sparse", 300))
    assert model.constant_bytes > 2 * 65536
    files = source_of(model, "atmega2560", optimize=optimize)
    emulated(model, toolchain("atmega2560"), files, network_calls(model, 2))


@pytest.mark.parametrize("kind", CASES)
def test_portable_where_int_has_16_bits(kind):
    model = model_for(kind)
    emulated(model, toolchain("atmega2560"), source_of(model, "portable"), network_calls(model, 4))
