"""The one list of layers that every kernel is tried on, and the sizes that each family adds."""

from dataclasses import replace
from functools import cache, partial
from itertools import product

import numpy as np
from single_layers import Case, Trial, trial, trials_of
from wired_graphs import KINDS, quantized, wired_model

from fixedbp.graph import FixedNode, Mul, Shape, Softmax, Tensor, Window, Wrapping
from fixedbp.importers.exact.requantization import rescaling as rescaled_twice
from fixedbp.importers.exact.requantization import rounding_once, shifting
from fixedbp.numeric.arithmetic import full_multiplier
from fixedbp.numeric.file_softmax import FileSoftmax
from fixedbp.numeric.formats import Format
from fixedbp.numeric.requantization import Slopes

convolution, depthwise = partial(Case, "convolution"), partial(Case, "depthwise")
EXTREME, TWICE = {"weights": "extreme"}, {"rounding": "twice"}
SHORT_FORMATS = [{"bits": 12}, {"rounding": "16x8"}, {"q": "8.8", "bits": 16}]
LINEAR, ACCUMULATORS = {"activation": "none", "given": "none"}, {"gives": "accumulators"}
OUTSIDE = {"given": "input", "gives": "output"}
REQUANTIZATIONS = [
    {},
    LINEAR,
    TWICE,
    {**TWICE, **OUTSIDE, "activation": "none"},
    {"activation": "leaky_relu", "given": "input"},
    ACCUMULATORS,
    {**TWICE, "activation": "tanh"},
]


def dense(inputs, outputs, **options):
    return Case("dense", (1, 1, inputs), outputs, **options)


def in_turn(cases):
    """Each with the next form of requantization."""
    return [replace(c, **REQUANTIZATIONS[n % len(REQUANTIZATIONS)]) for n, c in enumerate(cases)]


def streamed(case):
    return replace(trial(case), is_streamed=True)


def narrowed(case, low, high):
    """With limits that are not the ends of a byte, as an int8 file's ReLU6 can have."""
    node = trial(case).node
    return replace(trial(case), node=replace(node, requant=node.requant.within(low, high)))


def amplified(case, least_shift):
    """With an accumulator's step worth an output's or more, which a high word cannot give."""
    layer, shifts = trial(case).node.layer, trial(case).node.requant.shifts
    small = {"weights": layer.weights // 64, "bias": layer.bias // 64}
    return trial(case).changed("amplified", small, {"shifts": shifts - shifts.min() + least_shift})


def with_long_weights(case):
    node = trial(case).node
    weights, shifts = {"weights": node.layer.weights * 9}, {"shifts": node.requant.shifts + 3}
    return trial(case).changed("long weights", weights, shifts)


def within_lanes(case):
    """No two weights of -128 follow each other, or `pairs` would refuse the layer."""
    weights = trial(case).node.layer.weights.copy()
    weights[::2] = weights[::2].clip(-127)
    return trial(case).changed("within lanes", {"weights": weights})


def with_no_least_weight(case):
    """As quantizers give them. Two of the largest products then just fit a word."""
    weights = trial(case).node.layer.weights
    return trial(case).changed("symmetric", {"weights": weights.clip(-weights.max())})


def with_a_dead_input_and_output(case):
    weights = trial(case).node.layer.weights.copy()
    weights[1], weights[:, 2], weights[:, 5] = 0, 0, -1
    return trial(case).changed("some zeros", {"weights": weights})


def scaled_by(case, multipliers, shifts, **layer):
    numbers = {"multipliers": np.array(multipliers), "shifts": np.array(shifts)}
    return trial(case).changed(f"shifts {list(map(int, shifts))}", layer, numbers)


def with_ties(case):
    """Small accumulators, and multipliers of few bits: both roundings then meet many ties."""
    layer = trial(case).node.layer
    each, small = (
        np.arange(len(layer.bias)),
        {"weights": layer.weights // 16, "bias": 0 * layer.bias},
    )
    return scaled_by(case, 2 + each % 2 << 29, 32 + each % 3, **small)


def full_of_ties(rounding, multipliers, shifts):
    """Small accumulators of either sign, whose products often lie midway between two results."""
    case = convolution((1, 64, 1), 4, bits=2, **LINEAR)
    made = scaled_by(
        case, multipliers, shifts, weights=np.array([[1, -1, 1, -2]]), bias=np.arange(4)
    )
    return made.changed(f"rounded {rounding}", requant={"rounding": rounding})


def at_the_brim(bits):
    """The greatest weights, on inputs whose sum is just too large for one run of 16-bit lanes."""
    room = 0xFFFF // (2**bits - 1)
    made = trial(convolution((1, 2, room // 255 + 1), 4, bits=bits, **ACCUMULATORS, **EXTREME))
    pixel = [255] * (room // 255) + [room % 255]
    return replace(made, counted=[np.array([*pixel, *pixel[:-1], pixel[-1] + 1])])


def filling_a_triple(weights):
    """On inputs of 255, its sums are as large as `triples` can tell apart, or just larger."""
    made = trial(convolution((1, 6, len(weights)), 4, **ACCUMULATORS))
    return made.changed(f"{sum(weights)}", {"weights": np.outer(weights, [1, -1, -1, 1])})


def of_terms(case, *factors):
    """An add of other than two tensors."""
    made, count = trial(case).changed(f"times {factors}", {"factors": factors}), len(factors)
    node = replace(
        made.node,
        inputs=tuple(range(1, count + 1)),
        input_tensors=(made.node.input_tensors * 2)[:count],
    )
    return replace(
        made, node=node, counted=(made.counted * 2)[:count], aligned_inputs=(True,) * count
    )


def _dense_layers():
    """Below, at and above each usual unroll of the inputs and width of a tile."""
    inputs = [1, 3, 4, 5, 7, 8, 9, 31, 32, 33, 255, 256, 257, 2, 17, 64]
    outputs = [9, 17, 33, 8, 15, 16, 31, 32, 7, 10, 1, 2, 3, 4, 5, 11]
    formats = [{"bits": 2}, {"bits": 4}, {"bits": 8}, {"q": "6.10", "bits": 16}]
    kinds = product(formats, ["bits", "relu", "input", "none"])
    for number, (format, given) in enumerate(kinds):
        ends = [{"activation": "tanh"}, {"gives": "output"}, ACCUMULATORS][number % 3]
        sizes = inputs[5 * number % 16], outputs[number]
        yield dense(*sizes, given=given, density=[0.2, 0.5, 1][number % 3], **format, **ends)
    for q, bits, count, given in [
        ("8.0", 8, 255, "bits"),
        ("8.0", 8, 600, "bits"),
        ("16.0", 16, 40, "bits"),
        ("8.0", 8, 530, "unsigned input"),
        ("8.0", 8, 37, "input"),
        ("16.0", 8, 37, "input"),
        ("16.0", 4, 200, "unsigned input"),
        ("16.0", 16, 9, "unsigned input"),
        ("24.0", 21, 9, "input"),
    ]:
        case = dense(count, 13, q=q, bits=bits, given=given, **ACCUMULATORS, **EXTREME)
        yield with_a_dead_input_and_output(case)
    yield dense(33, 11, activation="none", **TWICE)
    yield dense(41, 6, bits=12, activation="sigmoid", given="input")
    yield dense(43, 9, given="bits", gives="output", bits=4)
    yield dense(300, 7, activation="tanh", **OUTSIDE, **EXTREME)


def _convolutions():
    yield from in_turn(
        [
            convolution((5, 8, 3), 4, size=3),
            convolution((7, 9, 8), 3, size=3, stride=2),
            convolution((9, 6, 1), 4, size=(5, 4), stride=(2, 1), padding="valid"),
            convolution((6, 8, 5), 2, size=3, dilation=2),
            convolution((1, 14, 6), 5, size=(1, 3), dilation=(1, 2)),
            convolution((11, 1, 4), 8, size=(3, 1)),
            convolution((4, 7, 6), 6, size=(3, 1), groups=2),
            convolution((3, 3, 17), 12, stride=2, reach=60),
            convolution((2, 2, 4), 2, size=2, padding="valid"),
            convolution((3, 3, 2), 2, size=2, padding=((0, 3), (3, 0))),
        ]
    )
    yield within_lanes(convolution((5, 4, 3), 13, size=3, stride=2, given="input", **EXTREME))
    yield convolution((3, 4, 17), 7, size=3, **LINEAR, **EXTREME)
    yield convolution((1, 2, 300), 5, activation="none", **EXTREME)
    yield convolution((4, 4, 4), 17, size=3, padding="valid", bits=4)
    yield convolution((1, 3, 16), 8, bits=4, given="input", **TWICE, **EXTREME)
    yield convolution((5, 5, 1), 7, size=3, bits=4, activation="none")
    yield convolution((5, 6, 3), 5, size=(2, 3), dilation=2, bits=2, given="none")
    yield convolution((3, 3, 12), 17, size=3, stride=2, bits=2, **EXTREME)
    yield convolution((3, 3, 6), 10, size=2, groups=2, bits=12, activation="hard_swish")
    yield convolution((2, 2, 2), 3, size=3, activation="prelu", given="bits")
    yield convolution((2, 3, 5), 4, size=2, q="8.8", bits=16, activation="relu6")
    yield with_long_weights(convolution((2, 4, 70), 3))


def _depthwise_layers():
    yield from in_turn(
        [
            depthwise((4, 5, 16), size=3),
            depthwise((5, 9, 7), size=3, stride=2),
            depthwise((6, 9, 3), size=3, dilation=2),
            depthwise((4, 30, 2), size=(2, 7), stride=(1, 2), padding="valid"),
            depthwise((25, 1, 5), size=(10, 1)),
            depthwise((3, 4, 3), 6, size=3),
            depthwise((3, 3, 2), size=2, padding=((0, 3), (3, 0))),
            depthwise((4, 4, 2), size=(4, 3), stride=3),
        ]
    )
    yield depthwise((1, 1, 3), size=3, activation="prelu")
    yield depthwise((3, 4, 17), size=5, **LINEAR, **EXTREME)
    yield depthwise((1, 9, 14), size=(1, 5), padding="valid", bits=4, given="none", **EXTREME)
    yield depthwise((6, 5, 4), size=(3, 2), dilation=2, bits=2, **EXTREME)
    yield depthwise((5, 6, 3), size=(2, 3), bits=12, activation="silu")


def _wide_values():
    """16-bit values with each kind of limit and of multiplier, and 64-bit accumulators."""
    ends = [{}, LINEAR, {"activation": "relu6"}, {"activation": "clip", "given": "input"}]
    layers = [
        depthwise((4, 9, 3), size=3),
        depthwise((1, 23, 5), 10, size=(1, 3)),
        depthwise((5, 5, 18), size=(3, 2), stride=2, dilation=(1, 2)),
        convolution((3, 4, 6), 4, size=2, groups=2),
    ]
    for number, (format, layer) in enumerate(product(SHORT_FORMATS, layers)):
        yield replace(layer, **format, **ends[(number + number // 4) % 4])
    long = {"bits": 16, **EXTREME}
    yield with_no_least_weight(convolution((3, 3, 7), 9, size=3, **long, **LINEAR))
    yield with_no_least_weight(dense(70, 6, **long, **ACCUMULATORS, given="input"))
    yield convolution((2, 3, 36), 5, size=(1, 2), bits=16, activation="tanh")
    yield convolution((3, 3, 6), 6, size=3, groups=3, bits=16, activation="relu6")
    yield depthwise((3, 4, 7), size=3, bits=16, **LINEAR)
    yield with_no_least_weight(dense(601, 7, rounding="16x8", **LINEAR, **EXTREME))


def _short_layers():
    """With no weights: on 16-bit values, products, and moves that are long enough to unroll."""
    ends = [{}, LINEAR, {"activation": "relu6", "given": "none"}]
    for channels, format, end in zip((7, 2, 19), SHORT_FORMATS, ends, strict=True):
        yield from (Case(kind, (1, 3, 5), **format, **end) for kind in ("add", "mul"))
        yield Case("max", (3, 4, channels), size=2, stride=2, **format, **LINEAR)
    yield Case("add", (1, 3, 5), rounding="16x8")
    yield from (Case("mul", (1, 3, 5), **LINEAR, **more) for more in ({}, TWICE))
    yield Case("mean", (4, 4, 5), size=2, stride=2, rounding="16x8", **LINEAR)
    yield from (Case("gate", (2, 2, 13), **LINEAR), Case("gate", (1, 3, 4), bits=12))
    yield Case("activation", (1, 1, 259), activation="silu", given="input")
    yield Case("branches", (1, 7, 36), 5)
    yield Case("branches", (1, 3, 4), 6, bits=12)
    yield Case("concat", (1, 30, 5), activation="none")
    yield Case("transpose", (1, 37, 7), **LINEAR)


def _grouped_layers():
    yield from in_turn(
        [
            convolution((4, 5, 10), 5, size=3, groups=5),
            convolution((3, 4, 9), 6, size=(2, 3), stride=2, groups=3),
            convolution((1, 22, 8), 6, size=(1, 3), groups=2),
            convolution((2, 2, 70), 22, groups=2),
            convolution((3, 3, 33), 3, size=3, groups=3),
        ]
    )
    yield depthwise((9, 8, 2), size=7, given="none")
    yield depthwise((7, 9, 2), size=7, bits=12)
    yield depthwise((8, 13, 2), size=(8, 12), padding="valid")
    yield convolution((3, 3, 17), 1, size=3)


def _rare_requantizations():
    """Those that a quantizer seldom makes. Short shifts meet many ties."""
    yield narrowed(convolution((2, 3, 9), 4, activation="none"), -20, 30)
    yield narrowed(depthwise((3, 6, 4), size=3, **TWICE), 0, 90)
    yield amplified(convolution((2, 4, 3), 3, activation="none"), 7)
    yield amplified(depthwise((3, 6, 2), 4, size=3, **TWICE), 31)
    yield with_ties(convolution((2, 4, 3), 6, reach=6, given="none", **TWICE))
    yield with_ties(depthwise((3, 5, 6), size=2, reach=6, **LINEAR, **TWICE))
    yield full_of_ties("once", [1, 3, 5, 2], [1, 2, 2, 3])
    yield full_of_ties("once", [1, 1, 1, 1], [0, 0, 0, 0])
    yield full_of_ties("twice", [1 << 30, 3 << 29, 1 << 30, 5 << 28], [31, 32, 33, 32])
    twice = convolution((4, 9, 1), 6, bits=2, **LINEAR, **TWICE)
    yield scaled_by(twice, [(1 << 30) + 1] * 6, range(29, 35))
    yield scaled_by(convolution((2, 3, 8), 8), range(8), np.arange(8) // 2)
    yield scaled_by(convolution((2, 3, 8), 8), [1 << 30] * 8, [38] * 8)
    leaky = trial(Case("activation", (1, 1, 40), activation="leaky_relu", **OUTSIDE))
    requant = leaky.node.requant
    slopes = Slopes(np.full(40, 3), int(requant.shifts[0]) + 5)
    yield leaky.changed("slopes", requant={**TWICE, "negative": slopes, "low": -requant.zero})


def _unweighted_layers():
    rescaling = partial(Case, "add", (3, 3, 5), simplifies_add=False, **TWICE)
    yield from (Case("add", (1, 1, n), given="none") for n in (1, 7, 8, 9, 17))
    yield from in_turn([Case("add", (2, 3, 9))] * len(REQUANTIZATIONS))
    yield from (rescaling(), rescaling(**LINEAR), rescaling(activation="none", **OUTSIDE))
    yield Case("add", (3, 3, 5), activation="leaky_relu", bits=12)
    yield of_terms(Case("add", (1, 1, 17), given="none"), 700)
    yield of_terms(Case("add", (1, 1, 17), given="none"), 300, -200, 70_000)
    # Terms so coarse that their own rounding shows in the outputs; and negative ones.
    coarse = {"factors": (1 << 30, -(3 << 29)), "shifts": (32, 32), "lift": 0}
    made = scaled_by(rescaling(activation="none", **OUTSIDE), [7 << 28] * 5, [32] * 5)
    yield made.changed("coarse", coarse)
    made = trial(rescaling(**LINEAR, **ACCUMULATORS))
    yield made.changed("negative", {"factors": tuple(-each for each in made.node.layer.factors)})
    sizes = [(4, 2), (7, 3), (8, 3), (9, 2), (17, 2), (3, (1, 3)), (13, 2)]
    for kind in ("max", "mean"):
        yield from in_turn(Case(kind, (5, 6, n), size=size, stride=2) for n, size in sizes)
    yield Case("max", (4, 6, 11), size=2, stride=2, activation="none")
    yield Case("max", (3, 4, 32), size=3, **LINEAR)
    yield Case("max", (5, 5, 3), size=2, dilation=2, padding="valid", **OUTSIDE)
    yield Case("max", (4, 4, 9), size=(4, 2), stride=2, bits=12, activation="none", padding="valid")
    yield Case("mean", (5, 7, 9), size=(5, 7), padding="valid", **LINEAR, **TWICE)
    yield Case("mean", (17, 16, 2), size=(17, 16), padding="valid", **LINEAR)
    yield Case("mean", (4, 5, 4), size=3, activation="sigmoid", given="none")
    yield Case("activation", (1, 1, 15), activation="gelu", **OUTSIDE)
    yield Case("activation", (1, 1, 32), activation="relu6", given="input")
    yield from (Case("concat", (2, 3, 4)), Case("transpose", (2, 3, 4), **LINEAR))


def _without_weights():
    """The other kinds of layer, as they come in whole models."""
    for seed in range(len(KINDS) + 5):
        every = trials_of(quantized(wired_model, seed))
        yield from (
            each for each in every if each.node.layer.kind not in ("weighted", "add", "pool")
        )


def _of_integer_files():
    """TFLite's softmaxes, its SVDF's sums, and products of bytes with either rounding."""
    rng, shape = np.random.default_rng(0), Shape(2, 3, 11)

    def alone(name, layer, formats, requant):
        tensors = tuple(map(Tensor.from_caller, layer.input_shapes, formats))
        node = FixedNode(layer, tuple(range(1, len(tensors) + 1)), tensors, requant)
        counted = [rng.integers(*each.range, each.shape.size) for each in tensors]
        return Trial(name, node, counted, (True,) * len(tensors), True)

    byte, signed, short = Format(8, False, 0.1, 37), Format(8, True, 0.05, -3), Format.q(16, 11)
    weights = tuple(FileSoftmax.of(0.1, Format.q(8, 8, signed=False)).weights.tolist())
    yield alone("softmax of bytes", Softmax(shape, weights=weights), [byte], shifting(0, 11, byte))
    rescaled = Softmax(shape, bits=15, rescaling=full_multiplier(3.2))
    yield alone("softmax of 16 bits", rescaled, [short], shifting(0, 11, short))
    line, large = Shape(9, 1, 6), rng.integers(-32767, 32768, (18, 3))
    wrapping = Wrapping(large, np.arange(3), line, Window((9, 1)), 3)
    yield alone("sums that wrap", wrapping, [short], rescaled_twice(2e-8, 3, byte))
    pixel = Shape(1, 1, 11)
    for shapes, output, rounded in product(
        [(shape, shape), (shape, pixel), (pixel, shape)],
        [byte, short],
        [rescaled_twice, rounding_once],
    ):
        requant = rounded(0.013 if output is byte else 0.375, 11, output)
        yield alone(f"{shapes} to {output}", Mul(shapes), [byte, signed], requant)


def _arm_dsp():
    yield from (*_wide_values(), *_grouped_layers())
    # A lone pixel takes four pairs of inputs at once, and may give 16 bits.
    lengths = 1, 2, 7, 8, 9, 17, 66, 131
    yield from map(streamed, in_turn(dense(n, 2 + n % 4) for n in lengths))
    for ratio in (0.002, 0.3, 6.8):
        made = streamed(dense(28, 6, **TWICE))
        requant = rescaled_twice(ratio, 6, Format.q(16, 12))
        yield replace(
            made, name=f"dense to 16 bits, x {ratio}", node=replace(made.node, requant=requant)
        )
    # Around a word, the im2col loop, a third word of weights, and the products' loop.
    yield from in_turn(
        convolution((1, 3 + n % 3, n), 2 + n % 2) for n in (1, 2, 3, 4, 5, 7, 24, 28, 52)
    )
    yield from in_turn(convolution((2, 2, n), 3) for n in (48, 49, 52, 54, 66, 67, 73, 126, 127))
    yield from (
        convolution((1, 4, n), 3, bits=bits) for bits in (4, 2) for n in (3, 8, 10, 66, 134)
    )
    yield from (convolution((1, 3, 70), 6, bits=n, **EXTREME, **ACCUMULATORS) for n in (8, 4, 2))
    # Accumulators with no bits to spare.
    yield from (convolution((1, 3, 1100), 2, bits=bits, **EXTREME) for bits in (4, 2))
    yield from (convolution((1, 3, 1100), 2), convolution((1, 3, 2), 520, **ACCUMULATORS))
    # Sliding rows have a loop from 20 pixels on, and tiled ones from 17.
    yield from in_turn(depthwise((3, width, 3), size=3) for width in (2, 5, 19, 20, 21, 28))
    yield from in_turn(depthwise((2, width, 2), size=5) for width in (4, 5, 6, 16, 17, 23))
    yield from (
        depthwise((5, 41, 2), size=3, stride=2),
        depthwise((3, 20, 260), size=3, padding="valid"),
    )
    yield amplified(convolution((2, 4, 4), 6, size=3, groups=2, **TWICE), 31)
    yield amplified(depthwise((3, 6, 4), size=3, activation="none"), 7)
    yield amplified(depthwise((3, 6, 2), size=5, **TWICE), 31)
    # A 16-bit lane holds the sum of 257 bytes, and no more.
    yield from (Case("mean", (1, n, 4), size=(1, n), padding="valid") for n in (257, 258))


def _helium():
    yield from (*_wide_values(), *_grouped_layers())
    # A vector has 16 products and a tile 4 channels. Ten vectors or more make a loop, 4 to a round.
    yield from (dense(15, 3, **LINEAR, **EXTREME), dense(16, 4, **ACCUMULATORS), dense(144, 8))
    yield dense(145, 9, bits=4, **LINEAR, **EXTREME)
    yield dense(209, 7, bits=2, **EXTREME, **ACCUMULATORS)
    yield convolution((5, 5, 48), 5, size=3, stride=2, **LINEAR, **TWICE)
    yield convolution((5, 7, 33), 4, size=(2, 4), dilation=2, activation="hard_swish")
    yield convolution((7, 1, 130), 3, size=(2, 1), stride=3, padding="valid", **ACCUMULATORS)
    yield convolution((1, 2, 4), 133, activation="clip")
    # A scatter has 8 channels.
    yield from (depthwise((4, 4, n), size=4, padding=((2, 0), (0, 3)), **TWICE) for n in (8, 9))
    yield Case("mean", (2, 19, 8), size=(2, 18), padding="valid", **ACCUMULATORS)
    yield Case("add", (5, 7, 9), simplifies_add=False, **LINEAR, **TWICE)


def _scalar():
    yield from (*_wide_values(), *_grouped_layers())
    # Inputs around the unrolls of 4 and 8; outputs around the tiles of 16 and 32.
    for inputs, outputs in [(1, 2), (7, 15), (8, 16), (9, 33), (16, 68)]:
        yield within_lanes(convolution((1, 2, inputs), outputs, activation="none", **EXTREME))
    yield convolution((5, 4, 4), 36, size=(3, 2), stride=2, given="none", **EXTREME)
    yield within_lanes(convolution((6, 5, 1), 19, size=(4, 3), given="input", **EXTREME, **TWICE))
    # Narrow weights, in words, halves and bytes. The long rows fill a lane.
    yield convolution((3, 3, 12), 20, size=3, bits=4, **EXTREME)
    yield convolution((1, 2, 40), 44, bits=4, given="none", **EXTREME)
    yield convolution((3, 3, 24), 28, size=3, bits=2, **EXTREME)
    yield convolution((1, 2, 200), 8, bits=2, given="none", **EXTREME)
    yield from map(at_the_brim, (8, 4, 2))
    # Six pixels and a remainder; patches in pieces, which are uneven; groups.
    yield from (filling_a_triple([127] * 32 + [last]) for last in (48, 49))
    yield from in_turn(convolution((1, 4 + n, 131), 5 + 7 * n) for n in range(4))
    yield convolution((3, 4, 12), 18, size=3, groups=3, **LINEAR, **EXTREME)
    # Layers large enough for a guard.
    yield convolution((5, 5, 20), 35, size=3, reach=40)
    yield convolution((9, 9, 9), 22, size=2, dilation=2, reach=30, given="none", **TWICE)
    yield convolution((4, 13, 70), 18, reach=60, activation="tanh", **EXTREME)
    # The sums of gates fill 16 bits, and may saturate.
    for rounded, ratio in product([rescaled_twice, rounding_once], [0.002, 0.25, 0.45]):
        made = streamed(within_lanes(dense(28, 7, **LINEAR, **EXTREME)))
        node = replace(made.node, requant=rounded(ratio, 7, Format.q(16, 12)))
        yield replace(made, name=f"to 16 bits, x {ratio}, {node.requant.rounding}", node=node)
    # Windows around the number of registers, and channels past the reach of an offset.
    yield from (depthwise((1, n + 3, 2), size=(1, n)) for n in (7, 9))
    yield depthwise((6, 7, 2), size=6, padding="valid", **ACCUMULATORS)
    yield from (
        depthwise((4, 7, 40), size=3, **EXTREME),
        depthwise((3, 4, 300), size=(3, 1), padding="valid"),
    )


def _avr():
    # Around a count of one byte.
    yield convolution((2, 2, 256), 1, activation="sigmoid", gives="output")
    yield dense(300, 6, bits=4, activation="tanh", **OUTSIDE, **EXTREME)


def _hexagon():
    # Around a row of inputs, a pair of outputs and a tile.
    sizes = [(3, 1), (4, 2), (5, 11), (33, 12), (18, 13), (7, 27)]
    for (n, size), bits in zip(enumerate(sizes * 2), [2, 4, 8, 10, 8] * 3, strict=False):
        given, weights = ["relu", "input", "none"][n % 3], ["random", "extreme"][n % 2]
        yield dense(*size, bits=bits, given=given, weights=weights)


_FOR_ALL = (
    _dense_layers,
    _convolutions,
    _depthwise_layers,
    _short_layers,
    _rare_requantizations,
    _unweighted_layers,
    _without_weights,
    _of_integer_files,
)
_ADDED = {
    "arm_dsp": _arm_dsp,
    "helium": _helium,
    "scalar": _scalar,
    "avr": _avr,
    "hexagon": _hexagon,
}


@cache
def trials_for(family):
    """The list for all, and then the family's own."""
    return [trial(case) for cases in (*_FOR_ALL, _ADDED.get(family, list)) for case in cases()]
