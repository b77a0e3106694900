"""`Folded` on RISC-V."""

from fixedbp.codegen.asm import riscv
from fixedbp.codegen.asm.riscv import Riscv
from fixedbp.codegen.kernels.scalar.loops import RequantizeLoop
from fixedbp.codegen.shared.requantize.folded import Folded

ACCS, CONSTANTS, OUTPUT, END = "a0", "a1", "a2", "a3"  # the arguments; the last comes as a count
LOW_ACC, HIGH_ACC, MULTIPLIER, SHIFT = "a4", "a5", "a6", "a7"
SPARE, SPAN, CORRECTION = riscv.FREE[:3]

_QUAD = 1


def lanes(loop: RequantizeLoop) -> Riscv:
    form = loop.requantization
    code = Riscv(
        {
            f"{ACCS} {CONSTANTS} {OUTPUT}": "the next accumulators, constants and outputs",
            END: "where the outputs of whole quads end",
            f"{LOW_ACC} {HIGH_ACC}": "two neurons' accumulators",
            f"{MULTIPLIER} {SHIFT} {SPARE}": "a neuron's constants",
            SPAN: "the greatest result",
        }
    )
    code(f"li {SPAN}, {form.greatest}")
    code.add(END, END, -loop.rest, SPARE)
    if loop.has_correction:
        code.legend[CORRECTION] = "the offset correction"
        code(f"slli {CORRECTION}, {END}, 2")
        code(f"add {CORRECTION}, {CORRECTION}, {ACCS}")
        code(f"lw {CORRECTION}, {16 * bool(loop.rest)}({CORRECTION})", "it follows the last quad")
    if loop.has_quads:
        if not form.gives_bytes:
            code(f"slli {END}, {END}, 1")
        code(f"add {END}, {END}, {OUTPUT}")
        code.label(_QUAD)
        _neurons(code, loop, 4)
        steps = {
            ACCS: 16 * (loop.step or 1),
            CONSTANTS: 16 * form.words,
            OUTPUT: 4 * form.type.bytes,
        }
        for pointer, step in steps.items():
            code(f"addi {pointer}, {pointer}, {step}")
        code(f"bne {OUTPUT}, {END}, {_QUAD}b")
    _neurons(code, loop, loop.rest)
    code("ret")
    return code


def _neurons(code: Riscv, loop: RequantizeLoop, count: int) -> None:
    form = loop.requantization
    for neuron in range(count):
        sum = HIGH_ACC if neuron % 2 else LOW_ACC
        if loop.step:
            code(f"lw {sum}, {4 * loop.step * neuron}({ACCS})")
        elif sum == LOW_ACC:
            code(f"lw {LOW_ACC}, {4 * neuron}({ACCS})")
            code(f"lw {HIGH_ACC}, {4 * neuron + 4}({ACCS})")
            code(f"slli {SPARE}, {HIGH_ACC}, 16")
            code(f"sub {LOW_ACC}, {LOW_ACC}, {SPARE}")
        for word, register in enumerate((SPARE, MULTIPLIER, SHIFT)[: form.words]):
            code(f"lw {register}, {4 * (neuron * form.words + word)}({CONSTANTS})")
        if loop.has_correction:
            code(f"sub {sum}, {sum}, {CORRECTION}")
        if not form.is_wide:
            code(f"mul {sum}, {sum}, {MULTIPLIER}")
        code(f"add {sum}, {sum}, {SPARE}")
        to_output(code, form, sum, SPARE, {"span": SPAN, "multiplier": MULTIPLIER, "shift": SHIFT})
        code(f"s{'b' if form.gives_bytes else 'h'} {sum}, {neuron * form.type.bytes}({OUTPUT})")


def to_output(code: Riscv, form: Folded, sum: str, spare: str, held: dict[str, str]) -> None:
    """The accumulator has its bias, and unless the form is wide, its multiplier.

    `held` has the registers of the span, and of any multiplier and shift that are yet to apply.
    """
    if form.is_wide:
        code(f"slli {sum}, {sum}, 2")
        code(f"mulh {sum}, {sum}, {held['multiplier']}")
        if form.rounds_twice and form.low < 0:
            code(f"srai {spare}, {sum}, 31", "ties go away from zero")
            code(f"ori {spare}, {spare}, 1")
            code(f"add {sum}, {sum}, {spare}", "the first rounding")
        elif form.rounds_twice:
            code(f"addi {sum}, {sum}, 1", "the first rounding")
        code(f"sra {sum}, {sum}, {held['shift']}")
        code(f"addi {sum}, {sum}, {1 - 2 * form.offset}", "rounds")
        code(f"srai {sum}, {sum}, 1")
    elif form.shift:
        code(f"srai {sum}, {sum}, {form.shift}")
    if form.fills_int16:
        _saturate_to_int16(code, sum, spare, held["span"])
    else:
        _clamp(code, form, sum, spare, held["span"])


def _saturate_to_int16(code: Riscv, sum: str, spare: str, greatest: str) -> None:
    code(f"slli {spare}, {sum}, 16")
    code(f"srai {spare}, {spare}, 16")
    code(f"beq {spare}, {sum}, 0f")
    code(f"srai {sum}, {sum}, 31")
    code(f"xor {sum}, {sum}, {greatest}")
    code.label(0)


def _clamp(code: Riscv, form: Folded, sum: str, spare: str, span: str) -> None:
    code(f"bgeu {span}, {sum}, 0f")
    code(f"not {sum}, {sum}")
    code(f"srai {sum}, {sum}, 31")
    if form.span != 0xFF or not form.gives_bytes:
        code(f"and {sum}, {sum}, {span}")
    code.label(0)
    code.add(sum, sum, form.least, spare)
