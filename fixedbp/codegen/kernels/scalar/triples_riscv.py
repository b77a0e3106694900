"""`triples` on RISC-V: four channels at a time."""

from fixedbp.codegen.asm import riscv
from fixedbp.codegen.asm.riscv import Riscv
from fixedbp.codegen.kernels.scalar.loops import TriplesLoop

PACKED, QUAD, ACCS, END = "a0", "a1", "a2", "a3"  # the arguments
NEXT, ROW, WEIGHT, PRODUCT = "a4", "a5", "a6", "a7"
WORDS, SUMS = riscv.FREE[:4], riscv.FREE[4:]

_QUAD, _TURN = 1, 2


def triples(loop: TriplesLoop, turns: int) -> Riscv:
    """`turns` of its loop are counted. They change no instruction."""
    code = Riscv(
        {
            f"{PACKED} {NEXT} {END}": "the first packed inputs, the next, and their end",
            f"{QUAD} {ROW}": "four channels' weights for the first and the next inputs",
            ACCS: "their accumulators",
            f"{WEIGHT} {PRODUCT}": "a weight and a product",
            " ".join(WORDS): "two words for each three pixels",
            " ".join(SUMS): "for each channel, the sums of their products",
        }
    )
    with code.frame(SUMS, 1):
        code(f"addi {ROW}, {QUAD}, {loop.width}")
        code(f"sw {ROW}, 0(sp)", "where the quads end")
        code.label(_QUAD)
        with code.counted(loop.width // 4):
            _products(code, loop, loop.head, PACKED, QUAD)
            if loop.has_loop:
                code.label(_TURN)
                with code.counted(turns):
                    _products(code, loop, loop.unroll, NEXT, ROW)
                    code(f"bne {NEXT}, {END}, {_TURN}b")
            for index in range(len(SUMS) // 2):
                _store(code, loop, 12 * index, *SUMS[2 * index :][:2])
            code(f"addi {ACCS}, {ACCS}, {16 * loop.pixels}")
            code(f"addi {QUAD}, {QUAD}, 4")
            code(f"lw {ROW}, 0(sp)")
            code(f"bne {QUAD}, {ROW}, {_QUAD}b")
    return code


def _products(code: Riscv, loop: TriplesLoop, count: int, packed: str, row: str) -> None:
    for index in range(count):
        for number, word in enumerate(WORDS):
            code(f"lw {word}, {4 * (index * loop.words + number)}({packed})")
        for channel, column in enumerate(loop.columns):
            address, offset = f"{index * loop.width + column}({row})", 128 * (not loop.is_signed)
            code.load_byte(WEIGHT, address, signed=loop.is_signed, less=offset)
            for sum, word in zip(SUMS[channel * loop.words :], WORDS, strict=False):
                if index or packed == NEXT:
                    code(f"mul {PRODUCT}, {word}, {WEIGHT}")
                    code(f"add {sum}, {sum}, {PRODUCT}")
                else:
                    code(f"mul {sum}, {word}, {WEIGHT}")
    if loop.has_loop:
        code(f"addi {NEXT}, {packed}, {4 * loop.words * count}")
        code(f"addi {ROW}, {row}, {loop.width * count}")


def _store(code: Riscv, loop: TriplesLoop, offset: int, second: str, third: str) -> None:
    first, unused = NEXT, 32 - 2 * loop.shift
    code(f"slli {first}, {third}, {loop.shift}", "three sums from two")
    code(f"sub {first}, {second}, {first}")
    code(f"slli {first}, {first}, {unused}")
    code(f"srai {first}, {first}, {unused}")
    for sum, known in ((second, first), (third, second)):
        code(f"sub {sum}, {sum}, {known}")
        code(f"srai {sum}, {sum}, {loop.shift}")
    for number, sum in enumerate((first, second, third)):
        address = f"{offset + 4 * number}({ACCS})"
        if loop.adds:
            code(f"lw {ROW}, {address}")
            code(f"add {sum}, {sum}, {ROW}")
        code(f"sw {sum}, {address}")
