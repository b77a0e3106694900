"""A bound on the flash that model.c links, but for the layers' constants.

Assembly is counted. Compiled C gets allowances, to which `bench` and the sweep of builds hold it:
at the level for which a plan is meant, and with gcc also at -O2.
"""

import math
from collections.abc import Sequence

from fixedbp.codegen.plan.head import HeadPlan
from fixedbp.codegen.plan.sharing import Section
from fixedbp.codegen.shared.microkernel import Assembled, Microkernel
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
    kernel, spec, own = section.kernel, section.kernel.spec, section.definitions
    assembled = [each.assembly.lines for each in own if isinstance(each, Assembled)]
    instructions = sum(line.is_instruction for lines in assembled for line in lines)
    widest = 2 if spec.core.instruction_set in ("thumb1", "avr") else 4
    compiled = (e for e in own if isinstance(e, Microkernel) and not isinstance(e, Assembled))
    growth = _UNROLLED_GROWTH if spec.for_speed else _GROWTH
    driver = kernel.code_bytes * (_GROWTH if kernel.driver.is_rolled else growth)
    shared = growth * sum(each.code_bytes for each in compiled)
    return _LAYER_BYTES + driver + shared + _LONG_BRANCHES * widest * instructions
