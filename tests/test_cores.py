"""Cores that get another target's C, and those on which `portable` is checked."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from graphs import gestures, random_graph
from support import assert_c_is_exact, emulated, network_calls, toolchain, with_flags
from variants import VARIANTS, variant_model

import fixedbp
from fixedbp.checking import cases
from fixedbp.checking.calls import Invocation
from fixedbp.codegen.targets import MSP430, TARGETS, TUNED

pytestmark = pytest.mark.slow

BORROWERS = sorted(set(TARGETS) - set(TUNED))
# As on a C28x, whose shortest integer has 16 bits.
NO_BYTES = """
typedef short int_least8_t, int_least16_t, int16_t;
typedef unsigned short uint_least8_t, uint_least16_t, uint16_t;
typedef long int32_t; typedef unsigned long uint32_t;
typedef long long int64_t; typedef unsigned long long uint64_t;
#define INT32_MAX 2147483647L
#define INT32_MIN (-INT32_MAX - 1)
"""


@pytest.mark.parametrize("target", BORROWERS)
def test_a_convolutional_network_is_exact_and_counted(target):
    toolchain(target)
    model = gestures().quantized(bits=8)
    assert target in assert_c_is_exact(model, target=target).ran_on[1]
    (cost,) = fixedbp.bench(model, [target]).targets
    assert cost.mismatches == 0
    assert model.network.work / 2 < cost.instructions < 20 * model.network.work
    assert sum(cost.layer_shares) > 0.95


def test_gcc_keeps_the_order_of_loops_on_xtensa():
    model, counts = gestures().quantized(bits=8), []
    fixedbp.emit_c(model, "out", chip="esp32")
    calls, tools = network_calls(model, 1), toolchain("xtensa")
    for level, *flags in (["-O2"], ["-O2", "-U__XTENSA__"], ["-Os"]):
        machine = emulated(model, with_flags(tools, *flags), [Path("out/model.c")], calls, level)
        counts.append(sum(machine.measure(calls[0])[1].instructions))
    assert counts[0] < 0.8 * counts[1]


@pytest.mark.full_verify
def test_verify_runs_portable_digits_on_xtensa_and_the_msp430(digits):
    toolchain("xtensa"), toolchain(MSP430)
    result = assert_c_is_exact(fixedbp.quantize(digits, q="8.8"))
    assert {"xtensa,", "msp430,"} <= {where.split()[2] for where in result.ran_on[1:]}


@pytest.mark.full_verify
def test_a_fault_that_needs_a_16_bit_int_is_found():
    toolchain(MSP430)
    model = variant_model("signed")
    fixedbp.emit_c(model, "out")
    text = Path("out/model.c").read_text()
    assert "1U << shift" in text
    Path("out/model.c").write_text(text.replace("1U << shift", "(256U * 256U / 65536UL) << shift"))
    found = fixedbp.verify(model, "out").differences
    assert found
    assert all("msp430" in text for text in found)


@pytest.mark.parametrize("variant", [*VARIANTS, 0, 6])
def test_portable_where_an_int_and_the_shortest_integer_both_have_16_bits(variant):
    model = variant_model(variant) if variant in VARIANTS else random_graph(variant)
    fixedbp.emit_c(model, "out")
    Path("out/stdint.h").write_text(NO_BYTES)
    tools = with_flags(toolchain(MSP430), f"-I{Path('out').absolute()}")

    def widened(arrays):
        return tuple(x.astype(f"<{x.dtype.kind}{max(2, x.itemsize)}") for x in arrays)

    calls = [
        replace(call, input=widened(call.inputs), output=widened(call.outputs))
        for call in network_calls(model, 1)
    ]
    emulated(model, tools, [Path("out/model.c")], calls)


@pytest.mark.parametrize("core", ["hexagon", "xtensa", pytest.param(MSP430, id="msp430")])
def test_the_arithmetic_that_stands_in_for_a_library(core):
    lines = [f"out[{n}] = in[0] {sign} in[1];" for n, sign in enumerate("*/%")]
    lines += [f"out[{n}] = (int32_t)in[2] {sign} (int32_t)in[3];" for n, sign in enumerate("/%", 3)]
    signature = "void model_run(const int64_t *in, int64_t *out)"
    Path("code.c").write_text(f"#include <stdint.h>\n{signature} {{ {''.join(lines)} }}")
    machine = toolchain(core).start([Path("code.c")], "model", [cases.RUN], "-O2", Path(), 1)
    given = np.array([-12_345_678_901, 70_001, 2_000_000_011, -4099])
    (answer,) = machine.run([Invocation(cases.RUN, "a call", given, np.zeros(5, np.int64))])
    expected = [given[0] * given[1], -176_364, -22_537, -487_923, 3634]
    assert np.frombuffer(answer.output, np.int64).tolist() == expected
