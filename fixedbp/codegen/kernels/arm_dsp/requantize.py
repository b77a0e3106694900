"""`HighWord` in assembly. Its lookup table, if it has one, is the function's fourth argument."""

from fixedbp.codegen.asm.thumb import STORE, Thumb
from fixedbp.codegen.shared.c_types import CType
from fixedbp.codegen.shared.requantize.high_word import HighWord


def keep_table(code: Thumb, form: HighWord) -> list[str]:
    """A register that is to be pushed with the others."""
    if form.index_bits:
        code("mov r12, r3", "the table of outputs")
    return ["r12"] * bool(form.index_bits)


def _multiply_adds_zero(form: HighWord) -> bool:
    return form.words == 1 and bool(form.zero) and not form.index_bits


def prepare(code: Thumb, form: HighWord, spare: str) -> None:
    """Before any number of `apply`s that have this spare register."""
    if _multiply_adds_zero(form):
        code.constant(spare, form.zero, "the zero point")


def apply(code: Thumb, form: HighWord, sum: str, constants: list[str], spare: str) -> None:
    """Leaves what is to be stored in the accumulator's register."""
    if form.rounding == "twice":
        round_twice(code, sum, constants, spare if form.low < form.zero else None, form.zero)
    elif _multiply_adds_zero(form):
        code(f"smmlar {sum}, {sum}, {constants[0]}, {spare}")
    elif form.words:
        code(f"smmulr {sum}, {sum}, {constants[0]}")
        code.add(sum, sum, form.zero)
    shifted = f"{sum}, asr #{form.shift}" if form.shift else sum
    if form.index_bits:
        code(f"usat {sum}, #{form.index_bits}, {shifted}")
        code(f"ldr {spare}, {code.slot('r12')}")
        code(f"ldrb {sum}, [{spare}, {sum}]")
    elif form.rounding and (form.saturates or form.shift):
        held = CType(form.type.bits if form.low else max(form.high, 1).bit_length(), form.low < 0)
        code(f"{'ssat' if held.signed else 'usat'} {sum}, #{held.bits}, {shifted}")
        for limit, end, past in zip((form.low, form.high), held.limits, "lg", strict=True):
            if limit != end:
                if form.type.bits > 8:
                    code.constant(spare, limit)
                operand = spare if form.type.bits > 8 else f"#{limit}"
                code(f"cmp {sum}, {operand}")
                code(f"it {past}t")
                code(f"mov{past}t {sum}, {operand}")


def store(form: HighWord) -> str:
    return STORE[form.type.bits]


def round_twice(
    code: Thumb, doubled: str, constants: list[str], sign: str | None, plus: int
) -> None:
    """Ties of the second rounding go upward, so a negative first loses 1, through `sign`.

    That can be None where all negative results end alike.
    """
    multiplier, shift = constants
    if sign:
        code(f"asr {sign}, {doubled}, #31")
        code(f"smmlar {doubled}, {doubled}, {multiplier}, {sign}")
    else:
        code(f"smmulr {doubled}, {doubled}, {multiplier}")
    code(f"asrs {doubled}, {doubled}, {shift}")
    near = min(max(plus, -256), 255)
    operation, operand = ("adc", near) if near >= 0 else ("sbc", ~near)
    code(f"{operation} {doubled}, {doubled}, #{operand}")
    code.add(doubled, doubled, plus - near)


def rescale(code: Thumb, sum: str, by: int) -> None:
    if by:
        code(f"{'lsl' if by > 0 else 'asr'} {sum}, {sum}, #{abs(by)}")
