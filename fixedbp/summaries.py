"""Results as a few lines, for a notebook or a prompt."""

import dataclasses
import reprlib
import textwrap
from typing import Any

import numpy as np

_WIDTH, _MOST_ITEMS = 100, 4


class _Abridged(reprlib.Repr):
    def __init__(self) -> None:
        super().__init__()
        self.maxlist = self.maxtuple = self.maxdict = _MOST_ITEMS
        self.maxstring = self.maxother = 160

    def repr_float(self, value: float, _: int) -> str:
        return f"{value:.6g}"

    def repr_bytes(self, value: bytes, _: int) -> str:
        return f"<{len(value):,} bytes>"

    def repr_ndarray(self, value: np.ndarray, _: int) -> str:
        return f"<{'x'.join(map(str, value.shape))} values>"

    def repr_instance(self, value: Any, level: int) -> str:
        if isinstance(value, np.floating):
            return self.repr_float(float(value), level)
        return super().repr_instance(value, level).partition("\n")[0]


def summary(result: Any, *left_out: str) -> str:
    """A dataclass's `repr`, with long values cut, and without the fields that are None."""
    names = (field.name for field in dataclasses.fields(result) if field.name not in left_out)
    values = {name: getattr(result, name) for name in names}
    shown = (f"{name}={_Abridged().repr(v)}" for name, v in values.items() if v is not None)
    return f"{type(result).__name__}({', '.join(shown)})"


def short(text: str, lines: int = 1) -> str:
    return textwrap.shorten(text, lines * _WIDTH, placeholder=" ...")


def first_of(lines: list[str], count: int, noun: str) -> list[str]:
    """`lines` are the first of `count`."""
    more = count - len(lines)
    return lines + [f"... and {more:,} more {noun}"] * (more > 0)


def indented(title: str, *lines: str | None) -> str:
    return "\n  ".join([title, *filter(None, lines)])
