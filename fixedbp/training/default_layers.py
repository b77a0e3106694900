"""The layers that each kind of data gets, unless the user says."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from fixedbp.frontends.front_end import FrontEnd
from fixedbp.frontends.signals import Trend
from fixedbp.graph import Shape
from fixedbp.training.blueprint import Blueprint, LayerDesign, input_shape
from fixedbp.training.goal import Goal

CLASSIC = (64,), "sigmoid"

# Longer pictures and sequences are first halved, and then all get the same layers.
_LONGEST_SIDE = 20
_LONGEST_SEQUENCE = 256
_SHORT_SEQUENCE = 48
_WORDS = "conv48,depthwisek5s2,conv56k1,depthwisek7,conv56k1,depthwisek10s2,conv56k1"
"""With no mean at its end, it knows the order of a word's sounds."""


def dense(front: FrontEnd, goal: Goal) -> tuple[Sequence[int], str]:
    """The hidden layers' sizes, and their activation."""
    if goal.task == "anomaly":
        # Too narrow to copy any input, and saturating so that it cannot follow a far one.
        return (16, max(1, min(8, goal.outputs // 3)), 16), "tanh"
    if isinstance(front.signal, Trend):
        # Overlapping windows hold few independent samples, which more neurons learn by heart.
        return (16,), "relu"
    return ((32, 32), "relu") if front.signal else CLASSIC


def convolutional(front: FrontEnd, goal: Goal) -> Blueprint:
    shape = input_shape(front)
    if shape.height > 1:
        halvings = _halvings(max(shape[:2]), _LONGEST_SIDE)
        stem = "conv8s2p," * (halvings - 1) + "conv16p,pool2," * (halvings > 0)
        return Blueprint.parse(stem + "conv16,conv24,pool2,conv40,conv32")
    is_sound = front.signal and front.signal.is_sound
    stem = "conv16k5s2," * _halvings(shape.width, _LONGEST_SEQUENCE)
    if is_sound and goal.has_events:
        return Blueprint.parse(stem + _WORDS)
    body = (
        "conv32k5s2,conv40k5s2,conv48k5" if is_sound else "conv16k5s2,conv24k5s2,conv32k5s2,conv32"
    )
    return Blueprint(tuple(_to_the_end(Blueprint.parse(f"{stem}{body},mean"), shape)))


def _halvings(length: int, longest: int) -> int:
    return max(0, math.ceil(math.log2(length / longest)))


def _to_the_end(blueprint: Blueprint, shape: Shape) -> Iterator[LayerDesign]:
    """Adds padding where a stride would leave the last step of a short sequence unread."""
    for stage in blueprint.stages:
        is_unread = (
            stage.size < shape.width < _SHORT_SEQUENCE and (shape.width - stage.size) % stage.stride
        )
        yield (padded := replace(stage, padded=bool(is_unread)))
        shape = padded.layer(shape).output_shape
