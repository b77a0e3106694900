"""`Folded` in Thumb-2, and in Thumb-1, which has no long multiply."""

from collections.abc import Sequence

from fixedbp.codegen.asm import thumb
from fixedbp.codegen.asm.builder import braces
from fixedbp.codegen.asm.thumb import Thumb
from fixedbp.codegen.kernels.scalar.loops import RequantizeLoop
from fixedbp.codegen.shared.requantize.folded import Folded

ACCS, CONSTANTS, OUTPUT, LOW_ACC, HIGH_ACC = thumb.LOW[:5]
COUNT = LOW_ACC  # where it arrives
SPARES = thumb.LOW[5:]
END, CORRECTION = thumb.HIGH[:2]

_QUAD, _CLAMP, _DONE = 1, 8, 9


def lanes(loop: RequantizeLoop, *, is_thumb2: bool) -> Thumb:
    form, spare = loop.requantization, SPARES[0]
    code = Thumb(
        {
            ACCS: "the next accumulators",
            CONSTANTS: "their constants",
            OUTPUT: "their outputs",
            f"{LOW_ACC} {HIGH_ACC}": "two neurons' accumulators",
            END: "where the outputs of whole quads end",
        },
        is_thumb2=is_thumb2,
    )
    with code.frame(thumb.LOW[4:]):
        code.adds(COUNT, -loop.rest, spare)
        if loop.has_correction:
            code.legend[CORRECTION] = "the offset correction, negated"
            code(f"lsls {spare}, {COUNT}, #2")
            code.adds(spare, 16 * bool(loop.rest), spare)
            code(f"ldr {spare}, [{ACCS}, {spare}]", "it follows the last quad")
            code(f"negs {spare}, {spare}")
            code(f"mov {CORRECTION}, {spare}")
        if loop.has_quads:
            if not form.gives_bytes:
                code(f"lsls {COUNT}, {COUNT}, #1")
            code(f"adds {COUNT}, {COUNT}, {OUTPUT}")
            code(f"mov {END}, {COUNT}")
            code.label(_QUAD)
            _neurons(code, loop, 4)
            code.adds(ACCS, 16 * loop.step, spare)
            if form.is_wide:
                code(f"adds {CONSTANTS}, #{16 * form.words}")
            code(f"adds {OUTPUT}, #{4 * form.type.bytes}")
            code(f"cmp {OUTPUT}, {END}")
            code(f"bne {_QUAD}b")
        _neurons(code, loop, loop.rest)
    return code


def _neurons(code: Thumb, loop: RequantizeLoop, count: int) -> None:
    form, (first, second, _) = loop.requantization, SPARES
    for index in range(count):
        sum = HIGH_ACC if index % 2 else LOW_ACC
        if loop.step:
            code(f"ldr {sum}, [{ACCS}, #{4 * loop.step * index}]")
        elif sum == LOW_ACC:
            code(f"ldmia {ACCS}!, {braces([LOW_ACC, HIGH_ACC])}")
            code.shifted("sub", LOW_ACC, HIGH_ACC, 16, first)
        bias, *constants = (f"[{CONSTANTS}, #{12 * index + at}]" for at in (0, 4, 8))
        if loop.has_correction:
            code(f"add {sum}, {CORRECTION}")
        if form.is_wide:
            code(f"ldr {first}, {bias}")
            code(f"adds {sum}, {sum}, {first}")
        else:
            code(f"ldmia {CONSTANTS}!, {braces([first, second])}")
            if code.is_thumb2:
                code(f"mla {sum}, {sum}, {second}, {first}")
            else:
                code(f"muls {sum}, {second}, {sum}")
                code(f"adds {sum}, {sum}, {first}")
        to_output(code, form, sum, SPARES, *constants)
        code(f"str{'b' if form.gives_bytes else 'h'} {sum}, [{OUTPUT}, #{index * form.type.bytes}]")


def to_output(code: Thumb, form: Folded, sum: str, spares: Sequence[str], *constants: str) -> None:
    """The accumulator has its bias, and unless the form is wide, its multiplier.

    If it is, the constants are the addresses of the multiplier and the shift.
    """
    if code.is_thumb2:
        _on_thumb2(code, form, sum, spares, *constants)
    else:
        if form.is_wide:
            _wide_product(code, form, sum, spares, *constants)
        elif form.shift:
            code(f"asrs {sum}, {sum}, #{form.shift}")
        if form.gives_bytes:
            _clamp(code, form, sum)
        elif form.fills_int16:
            _saturate_to_int16(code, sum, spares[0])
        else:
            _clamp_halfword(code, form, sum, spares[0])
    code.adds(sum, form.least * form.gives_bytes, sum)


def _wide_product(
    code: Thumb, form: Folded, sum: str, spares: Sequence[str], multiplier: str, shift: str
) -> None:
    half = spares[2]
    code(f"lsls {sum}, {sum}, #2", "sum * multiplier / 2^30, from their halves")
    if form.low >= 0:
        code(f"bmi {_CLAMP}f")
    (_short_high_word if form.has_short_multipliers else _high_word)(code, sum, spares, multiplier)
    if form.rounds_twice and form.low < 0:
        code("bpl 0f", "ties go away from zero")
        code(f"subs {sum}, #2")
        code.label(0)
    if form.rounds_twice:
        code(f"adds {sum}, #1", "the first rounding")
    code(f"ldr {half}, {shift}")
    code(f"asrs {sum}, {half}")
    code(f"adds {sum}, #1", "rounds")
    code(f"asrs {sum}, {sum}, #1")
    code.adds(sum, -form.offset, half)


def _short_high_word(code: Thumb, sum: str, spares: Sequence[str], multiplier: str) -> None:
    low, _, half = spares
    code(f"ldr {half}, {multiplier}")
    code(f"lsrs {half}, {half}, #16")
    code(f"uxth {low}, {sum}")
    code(f"muls {low}, {half}, {low}")
    code(f"lsrs {low}, {low}, #16")
    code(f"asrs {sum}, {sum}, #16")
    code(f"muls {sum}, {half}, {sum}")
    code(f"adds {sum}, {sum}, {low}")


def _high_word(code: Thumb, sum: str, spares: Sequence[str], multiplier: str) -> None:
    low, middle, half = spares
    code(f"sxth {low}, {sum}")
    code(f"subs {sum}, {sum}, {low}")
    code(f"asrs {sum}, {sum}, #16")
    code(f"ldr {half}, {multiplier}")
    code(f"uxth {half}, {half}")
    code(f"movs {middle}, {half}")
    code(f"muls {middle}, {low}, {middle}")
    code(f"asrs {middle}, {middle}, #16")
    code(f"muls {half}, {sum}, {half}")
    code(f"adds {middle}, {middle}, {half}")
    code(f"ldr {half}, {multiplier}")
    code(f"lsrs {half}, {half}, #16")
    code(f"muls {low}, {half}, {low}")
    code(f"adds {middle}, {middle}, {low}")
    code(f"asrs {middle}, {middle}, #16")
    code(f"muls {sum}, {half}, {sum}")
    code(f"adds {sum}, {sum}, {middle}")


def _on_thumb2(code: Thumb, form: Folded, sum: str, spares: Sequence[str], *constants: str) -> None:
    if form.is_wide:
        (first, second), (multiplier, shift) = spares[:2], constants
        code(f"ldr {first}, {multiplier}")
        code(f"lsls {second}, {sum}, #2")
        code(f"smull {second}, {sum}, {second}, {first}")
        if form.rounds_twice and form.low < 0:
            code(f"asrs {first}, {sum}, #31", "ties go away from zero")
            code(f"add {sum}, {sum}, {first}, lsl #1")
        if form.rounds_twice:
            code(f"adds {sum}, #1", "the first rounding")
        code(f"ldr {first}, {shift}")
        code(f"asrs {sum}, {first}")
        code(
            f"{'addw' if form.offset <= 0 else 'subw'} {sum}, {sum}, #{abs(1 - 2 * form.offset)}",
            "rounds",
        )
    last = 1 if form.is_wide else form.shift
    saturate, bits = "ssat" if form.fills_int16 else "usat", form.span.bit_length()
    code(f"{saturate} {sum}, #{bits}, {sum}" + f", asr #{last}" * bool(last))
    if form.span & form.span + 1:
        if not form.gives_bytes:
            code.constant(spares[0], form.span)
        span = f"#{form.span}" if form.gives_bytes else spares[0]
        code(f"cmp {sum}, {span}")
        code("it hi")
        code(f"movhi {sum}, {span}")


def _clamp(code: Thumb, form: Folded, value: str) -> None:
    code(f"cmp {value}, #{form.span}")
    code(f"bls {_DONE}f")
    if form.is_wide and form.low >= 0:
        code.label(_CLAMP)
    if form.span == 0xFF:
        code(f"mvns {value}, {value}")
        code(f"asrs {value}, {value}, #31")
    else:
        code(f"asrs {value}, {value}, #31")
        code(f"adds {value}, #1")
        code(f"beq {_DONE}f")
        code(f"movs {value}, #{form.span}")
    code.label(_DONE)


def _clamp_halfword(code: Thumb, form: Folded, value: str, spare: str) -> None:
    bits, is_whole = form.span.bit_length(), not form.span & form.span + 1
    if is_whole and bits:
        code(f"asrs {spare}, {value}, #{bits}")
        code(f"beq {_DONE}f")
    else:
        code.constant(spare, form.span)
        code(f"cmp {value}, {spare}")
        code(f"bls {_DONE}f")
    if form.is_wide:
        code.label(_CLAMP)
    code(f"mvns {value}, {value}")
    code(f"asrs {value}, {value}, #31")
    code(f"lsrs {value}, {value}, #{32 - bits}" if is_whole else f"ands {value}, {spare}")
    code.label(_DONE)


def _saturate_to_int16(code: Thumb, value: str, spare: str) -> None:
    code(f"sxth {spare}, {value}")
    code(f"cmp {spare}, {value}")
    code(f"beq {_DONE}f")
    code(f"asrs {value}, {value}, #31")
    code.constant(spare, 0x7FFF)
    code(f"eors {value}, {spare}")
    code.label(_DONE)
