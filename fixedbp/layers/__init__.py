"""Layers, in float and in fixed point. Dense is the one kind so far."""

from fixedbp.layers.dense import Dense, FixedDense
from fixedbp.layers.rule import Rule

__all__ = ["Dense", "FixedDense", "Rule"]
