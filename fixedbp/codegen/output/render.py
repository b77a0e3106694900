"""Jinja, set up for C: the filters that keep users' text as text, and the wrapping of lines."""

import re
import textwrap
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache
from typing import Any

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from fixedbp.codegen.asm.text import c_lines
from fixedbp.codegen.output.scope import Scope, c_int
from fixedbp.codegen.plan.network import Plan
from fixedbp.codegen.plan.sharing import Symbols
from fixedbp.codegen.shared.c_types import Array, CType
from fixedbp.codegen.shared.core import Core
from fixedbp.codegen.targets import TARGETS
from fixedbp.files import bundled
from fixedbp.numeric import fractions
from fixedbp.numeric.requantization import LEAK_BITS
from fixedbp.numeric.softmax import Softmax

_WIDTH = 100
_BREAK = re.compile(r"(,|;| [-+=?:]| &&| \|\|) ")
_HELPERS = "\0"  # no user's text can hold it: `c_string` and `c_comment` see to that
_scope: ContextVar[Scope] = ContextVar("of the file that is being rendered")


def c_string(text: str) -> str:
    """A string literal in ASCII. Escaping `?` rules out trigraphs."""
    plain = {byte for byte in range(32, 127) if chr(byte) not in '"\\?'}
    escaped = (chr(b) if b in plain else f"\\{b:03o}" for b in text.encode(errors="replace"))
    return f'"{"".join(escaped)}"'


def c_comment(text: str) -> str:
    """Text that cannot end a comment, open one, or continue its line."""
    printable = re.sub(r"[^ -~]", "?", text)
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", printable)


def _comment(text: str, indent: int = 0) -> str:
    """A paragraph, as lines inside a block comment."""
    margin = " * " + " " * indent
    return textwrap.fill(
        " ".join(text.split()),
        _WIDTH,
        initial_indent=margin,
        subsequent_indent=margin,
        break_on_hyphens=False,
        break_long_words=False,
    )


def _linear(*terms: tuple[str | None, int], plus: int = 0) -> str:
    """An index: a sum of variables times their steps. A variable that is None is always zero."""
    steps = [(name, step) for name, step in terms if name and step]
    texts = [name if abs(step) == 1 else f"{name} * {abs(step)}U" for name, step in steps]
    if len(texts) + bool(plus) > 1:
        texts = [f"({text})" if " * " in text else text for text in texts]
    signed = [(step < 0, text) for (_, step), text in zip(steps, texts, strict=True)]
    signed += [(plus < 0, f"{abs(plus)}U")] * bool(plus)
    if not signed or all(is_negative for is_negative, _ in signed):
        signed.insert(0, (False, "(size_t)0U" if signed else "0U"))
    (_, first), *others = sorted(signed, key=lambda part: part[0])
    return first + "".join(f" {'-' if is_negative else '+'} {text}" for is_negative, text in others)


def _quotient(name: str, divisor: int, count: int) -> str:
    """Of a variable below `count`, by a multiply where that is exact."""
    shift = (count * divisor).bit_length()
    factor = -(-(1 << shift) // divisor)
    if divisor.bit_count() == 1 or count * factor >> 32:
        return f"{name} / {divisor}U"
    return f"({name} * {factor}U) >> {shift}U"


def _in_scope(function: str) -> Callable[..., Any]:
    """Jinja keeps imported templates, and with them their globals, from file to file."""
    return lambda *given, **named: getattr(_scope.get(), function)(*given, **named)


@cache
def _environment(storage: str, instruction_set: str | None, name: str) -> Environment:
    environment = Environment(
        loader=FileSystemLoader(bundled("templates")),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals |= {
        "instruction_set": instruction_set,
        "in_flash": storage != "memory",
        "among_code": storage == "far flash",
        "LEAK_BITS": LEAK_BITS,
        "HALVING": Array.of("halving", np.array(Softmax.halving)),
        "HELPERS": _HELPERS,
        "fractions": fractions,
        "INT64": CType(64, signed=True),
        "NAME": name.upper(),
        "linear": _linear,
        "quotient": _quotient,
    }
    environment.globals |= {each: _in_scope(each) for each in vars(Scope) if each[0] != "_"}
    environment.filters |= {
        "assembly_lines": c_lines,
        "c_comment": c_comment,
        "c_int": c_int,
        "c_string": c_string,
        "comment": _comment,
        "hex32": "0x{:08X}U".format,
        "number": "{:.3g}".format,
        "percent": "{:.2%}".format,
    }
    return environment


def render(
    template: str, core: Core = TARGETS["portable"], plan: Plan | None = None, /, **context: Any
) -> str:
    name = context.get("name", "")
    environment = _environment(core.constants, core.instruction_set, name)
    shared = (plan.symbols, plan.lookup_tables) if plan else (Symbols(), {})
    _scope.set(scope := Scope(environment, *shared, name.upper()))
    text = environment.get_template(f"{template}.j2").render(context)
    if _HELPERS in text:
        text = scope.completed(*text.split(_HELPERS))
    is_c = template.endswith((".c", ".h", ".ino"))
    text = re.sub(r"\n{3,}", "\n\n", text).strip()
    return "\n".join(map(_wrapped, text.splitlines()) if is_c else text.splitlines()) + "\n"


def _wrapped(line: str, margin: str = "") -> str:
    """A long statement, broken at its outermost comma or operator. Comments and strings stay."""
    if len(line) <= _WIDTH or re.search(r'^\s*(#|/?\*)|"|\\$', line):
        return line
    code = line.partition(" /*")[0]
    indent = len(line) - len(line.lstrip())
    ends = (match.end() for match in _BREAK.finditer(code, indent + 12, _WIDTH + 1))
    breaks = [at for at in ends if code.count("[", 0, at) == code.count("]", 0, at)]
    if len(code) <= _WIDTH or not breaks:
        return line

    def rank(at: int) -> tuple[bool, int, int]:
        return (
            len(code) - at + indent + 8 > _WIDTH,
            code.count("(", 0, at) - code.count(")", 0, at),
            -at,
        )

    at, margin = min(breaks, key=rank), margin or " " * (indent + 8)
    return f"{line[:at].rstrip()}\n{_wrapped(margin + line[at:], margin)}"
