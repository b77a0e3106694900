"""Plain C for every layer on every core."""

from fixedbp.codegen.kernels.reference import moves, normalizing, products, unweighted, weighted
from fixedbp.codegen.shared.kernel import by_kind

kernels = by_kind(
    weighted=[weighted.dot, weighted.direct],
    wrapping=[weighted.wrapping],
    pool=[unweighted.pool],
    add=[unweighted.add, moves.activation],
    concat=[moves.concat],
    transpose=[moves.copy],
    copy=[moves.copy],
    state=[moves.start_state],
    mul=[products.mul],
    matmul=[products.matmul],
    bilinear=[products.bilinear],
    softmax=[normalizing.softmax],
    argmax=[normalizing.argmax],
    layer_norm=[normalizing.layer_norm],
)
