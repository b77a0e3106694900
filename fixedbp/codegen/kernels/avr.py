"""The kernel for 8-bit AVR: sums only as long as they are proven to need, all in registers."""

from fixedbp.codegen.c_types import CType
from fixedbp.codegen.kernels.layout import Job, Kernel, Layout, Tile, make_tile, pack

_SUM_REGISTERS = range(2, 18)


def _layout(job: Job) -> Layout | None:
    if job.sum_bits > 32 or job.bits > 16 or job.input_type.bits > 16:
        return None
    bits, offset = job.bits, 1 << (job.bits - 1)
    sum_bytes = max(2, -(-job.sum_bits // 8))
    width = len(_SUM_REGISTERS) // sum_bytes
    registers = [f"r{number}" for number in _SUM_REGISTERS]

    def tile(width: int) -> Tile:
        return make_tile(width, bits, width, width, unit=CType(max(8, bits), signed=False))

    return Layout(
        job.walk,
        width - width % max(1, 8 // bits),
        bits,
        tile,
        lambda weights, tile: pack(weights, tile, 1, lambda columns, _: columns + offset),
        offset,
        raw_type=CType(16 if sum_bytes == 2 else 32, signed=False),
        unrolls_outputs=False,
        details={
            "sum_bits": 8 * sum_bytes,
            "sums": [registers[n * sum_bytes : (n + 1) * sum_bytes] for n in range(width)],
        },
    )


AVR = Kernel("avr", "several neurons to a pass, in sums no longer than needed", _layout, ("avr",))
