"""A bound on the flash that model.c links, but for the layers' constants.

Assembly is counted. Compiled C, which a `Matrix` mostly is, gets allowances for the level for which
a plan is meant. `bench` holds it to them.
"""

import math
from collections.abc import Sequence

from fixedbp.codegen.plan.head import HeadPlan
from fixedbp.codegen.plan.sharing import Section
from fixedbp.codegen.shared.matrix import Matrix
from fixedbp.codegen.shared.microkernel import Microkernel
from fixedbp.models.model import QuantizedModel

# Times an estimate. For speed, compilers unroll the loops that they may, clang most of all.
_GROWTH, _UNROLLED_GROWTH = 1.5, 2.25
_INTERFACE_BYTES = 1800  # with the compiler's own routines, as for dividing
_LAYER_BYTES = 300  # its calls from each function of the interface, and padding
_TABLE_BYTES = 800  # a lookup table's function may be inlined
_SCORE_BYTES, _SCORED_VALUE_BYTES = 800, 24
_LONG_BRANCHES = 1.04


def code_bound(model: QuantizedModel, sections: Sequence[Section], lookup_tables: int) -> int:
    source, layers = model.source, math.ceil(sum(map(_layer_bytes, sections)))
    head = sum(each.bytes for each in HeadPlan(model).arrays.values()) if source.classes else 0
    score = (_SCORE_BYTES + _SCORED_VALUE_BYTES * source.outputs) * bool(source.head.anomaly)
    return _INTERFACE_BYTES + layers + _TABLE_BYTES * lookup_tables + head + score


def _layer_bytes(section: Section) -> float:
    kernel, spec = section.kernel, section.kernel.spec
    own = [each for each in section.definitions if isinstance(each, Microkernel)]
    compiled = [each for each in own if not each.assembly or isinstance(each, Matrix)]
    assembled = [each.assembly.lines for each in own if each.assembly and each not in compiled]
    instructions = sum(line.is_instruction for lines in assembled for line in lines)
    widest = 2 if spec.core.instruction_set in ("thumb1", "avr") else 4
    growth = _UNROLLED_GROWTH if spec.for_speed else _GROWTH
    driver = kernel.code_bytes * (_GROWTH if kernel.driver.is_rolled else growth)
    shared = growth * sum(each.code_bytes for each in compiled)
    return _LAYER_BYTES + driver + shared + _LONG_BRANCHES * widest * instructions
