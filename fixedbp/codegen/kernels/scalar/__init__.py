"""32-bit cores with no vector instructions: SWAR in C, and in Thumb or RISC-V assembly."""

from fixedbp.codegen.kernels.scalar import elementwise
from fixedbp.codegen.kernels.scalar.add import add
from fixedbp.codegen.kernels.scalar.indirect import indirect
from fixedbp.codegen.kernels.scalar.lanes import AddLanes, MultiplyLanes
from fixedbp.codegen.kernels.scalar.pairs import pairs
from fixedbp.codegen.kernels.scalar.pool import pool
from fixedbp.codegen.kernels.scalar.runs import runs
from fixedbp.codegen.kernels.scalar.shifted import Shifted
from fixedbp.codegen.kernels.scalar.sliding import sliding
from fixedbp.codegen.kernels.scalar.triples import triples
from fixedbp.codegen.kernels.scalar.winograd import winograd
from fixedbp.codegen.shared.kernel import by_kind
from fixedbp.codegen.shared.matrix import tuned_matrices

kernels = by_kind(
    weighted=[
        tuned_matrices(AddLanes, MultiplyLanes, Shifted),
        runs,
        pairs,
        triples,
        sliding,
        winograd,
        indirect,
    ],
    add=[add, elementwise.add],
    mul=[elementwise.mul],
    pool=[pool],
)
