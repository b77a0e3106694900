"""`triples` on the Cortex-M0+ and M3: a channel at a time."""

from fixedbp.codegen.asm import thumb
from fixedbp.codegen.asm.builder import braces
from fixedbp.codegen.asm.thumb import Thumb
from fixedbp.codegen.kernels.scalar.loops import TriplesLoop

NEXT, BASE, WEIGHT, END = thumb.LOW[:4]
WORDS, SUMS = thumb.LOW[4:], thumb.HIGH[:4]

_CHANNEL, _TURN = 1, 2


def triples(loop: TriplesLoop, turns: int, *, is_thumb2: bool) -> Thumb:
    """`turns` of its loop are counted. They change no instruction."""
    code = Thumb(
        {
            NEXT: "the next packed inputs",
            BASE: "their weight's address, less theirs",
            WEIGHT: "that weight",
            END: "where the packed inputs end",
            " ".join(WORDS): "two words for each three pixels",
            " ".join(SUMS): "the sums of their products",
        },
        is_thumb2=is_thumb2,
    )
    with code.frame([*WORDS, *SUMS], ["channel"], ["packed", "weights", "accs"]):
        code(f"movs {WEIGHT}, #0")
        code.label(_CHANNEL)
        with code.counted(loop.width):
            _start(code, loop)
            for index in range(loop.head):
                _products(code, loop, is_first=not index)
            if loop.has_loop:
                code.label(_TURN)
                with code.counted(turns):
                    for _ in range(loop.unroll):
                        _products(code, loop, is_first=False)
                    code(f"cmp {NEXT}, {END}")
                    code(f"bne {_TURN}b")
            _store(code, loop)
            code(f"ldr {WEIGHT}, {code.slot('channel')}")
            code(f"adds {WEIGHT}, #1")
            code(f"cmp {WEIGHT}, #{loop.width}")
            code(f"bne {_CHANNEL}b")
    return code


def _start(code: Thumb, loop: TriplesLoop) -> None:
    code(f"str {WEIGHT}, {code.slot('channel')}")
    if not loop.is_signed:
        code(f"adds {BASE}, {WEIGHT}, #1", "the middle two of four weights have changed places")
        code(f"lsls {BASE}, {BASE}, #30")
        code(f"asrs {BASE}, {BASE}, #31")
        code(f"lsrs {BASE}, {BASE}, #30")
        code(f"eors {WEIGHT}, {BASE}")
    code(f"ldr {NEXT}, {code.slot('packed')}")
    code(f"ldr {BASE}, {code.slot('weights')}")
    code(f"adds {BASE}, {BASE}, {WEIGHT}")
    code(f"subs {BASE}, {BASE}, {NEXT}")


def _products(code: Thumb, loop: TriplesLoop, *, is_first: bool) -> None:
    code(f"{thumb.load(8, signed=loop.is_signed)} {WEIGHT}, [{BASE}, {NEXT}]")
    code.adds(WEIGHT, -128 * (not loop.is_signed), WEIGHT)
    code.adds(BASE, loop.width - 4 * loop.words, BASE)
    code(f"ldmia {NEXT}!, {braces(WORDS)}")
    for sum, word in zip(SUMS, WORDS, strict=True):
        if code.is_thumb2:
            code(
                f"mul {sum}, {word}, {WEIGHT}"
                if is_first
                else f"mla {sum}, {word}, {WEIGHT}, {sum}"
            )
        else:
            code(f"muls {word}, {WEIGHT}, {word}")
            code(f"{'mov' if is_first else 'add'} {sum}, {word}")


def _store(code: Thumb, loop: TriplesLoop) -> None:
    (*sums, last), accs, unused = WORDS, WEIGHT, 32 - 2 * loop.shift
    first, second, third = sums
    code(f"ldr {accs}, {code.slot('accs')}")
    for u, v in (SUMS[:2], SUMS[2:]):
        code(f"mov {second}, {u}", "three sums from two")
        code(f"mov {third}, {v}")
        code(f"lsls {first}, {third}, #{loop.shift}")
        code(f"subs {first}, {second}, {first}")
        code(f"lsls {first}, {first}, #{unused}")
        code(f"asrs {first}, {first}, #{unused}")
        for sum, known in ((second, first), (third, second)):
            code(f"subs {sum}, {sum}, {known}")
            code(f"asrs {sum}, {sum}, #{loop.shift}")
        if loop.adds:
            code(f"ldmia {accs}!, {braces(earlier := (NEXT, BASE, last))}")
            code(f"subs {accs}, #12")
            for sum, known in zip(sums, earlier, strict=True):
                code(f"adds {sum}, {sum}, {known}")
        code(f"stmia {accs}!, {braces(sums)}")
    code(f"str {accs}, {code.slot('accs')}")
