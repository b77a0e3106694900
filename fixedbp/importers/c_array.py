"""A TFLite file that is written out as a C array, as xxd and TensorFlow's tools write it."""

import codecs
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fixedbp.datasets.labels import listing
from fixedbp.errors import InputError, parsing
from fixedbp.importers import tflite
from fixedbp.models.model import Model

_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_COMMENT = re.compile(
    rf"""({_STRING}|'(?:[^'\\\n]|\\.)')|//(?:\\\n|[^\n])*+|/\*.*?(?:\*/|\Z)""", re.S
)
# A list in braces; strings in a row; or a bare list, as `xxd -i < file` writes it.
_INITIALISER = re.compile(rf'\{{([^{{}}"]*+)(\}}|\Z)|((?:{_STRING}\s*+)++)|\A([^{{}}"]++)\Z', re.S)
_NUMBER = re.compile(
    r"(?:\([\w ]+\)\s*)?(-?)(?:(0[0-7]*)|(0x[0-9a-f]+|0b[01]+|[1-9][0-9]{0,19}))[ul]{0,3}", re.I
)
_DECLARATION = re.compile(r"(\w+)\s*(?:\[\s*(\w*)\s*\][^;=\[\]]*=?|=)\s*\Z")
_LONGEST_DECLARATION = 300
_MARK = b"TFL3"


class _Array(NamedTuple):
    name: str
    content: bytes


def load(path: Path) -> Model:
    return tflite.from_bytes(flatbuffer(path.read_bytes()))


def flatbuffer(source: bytes) -> bytes:
    """The bytes of the one model in a C or C++ file."""
    # Only ASCII counts, which is the same in any encoding once UTF-16's zeros are gone.
    text = source.replace(b"\0", b"").decode("ascii", "ignore")
    text = re.sub(r"\r\n?", "\n", text)
    code = _COMMENT.sub(lambda found: found[1] or " " + "\n" * found[0].count("\n"), text)
    arrays = list(_models(code))
    if len({array.content for array in arrays}) > 1:
        names = listing(array.name for array in arrays)
        raise InputError(f"it holds {len(arrays)} models ({names}): give a file with only one")
    if arrays:
        return arrays[0].content
    if declared := re.search(r"\bextern\b[\w\s]{0,100}?(\w{1,100})\s*\[", code):
        raise InputError(
            f"it only declares {declared[1]}: give the .cc, .cpp or .c file that has its bytes"
        )
    raise InputError("it has no array that holds a TFLite file, whose bytes 4 to 7 spell TFL3")


def _models(code: str) -> Iterator[_Array]:
    for found in _INITIALISER.finditer(code):
        before = code[max(0, found.start() - _LONGEST_DECLARATION) : found.start()]
        declared = _DECLARATION.search(before)
        name, length = declared.groups("") if declared else ("the array", "")
        if found[3]:
            if (content := _of_strings(found[3]))[4:8] == _MARK:
                yield _Array(name, content)
            continue
        span = found.span(1 if found[4] is None else 4)
        if not (width := _element_bytes(code, *span)):
            continue
        if found[2] == "":
            raise InputError(f"{name} has no closing brace: the file is cut short")
        values = np.fromiter(_elements(code, *span, width), f"<u{width}")
        _check_length(code, name, length, len(values), width)
        yield _Array(name, values.tobytes())


def _of_strings(literals: str) -> bytes:
    with parsing("C string"):
        texts = (each[1:-1] for each in re.findall(_STRING, literals, re.S))
        # Python's escapes are C's but for \?, and it warns of any that it lacks.
        known = (re.sub(r"(\\[\\\n'\"0-7abfnrtvx])|\\", r"\1", text) for text in texts)
        return "".join(codecs.decode(text, "unicode_escape") for text in known).encode("latin-1")


@lru_cache(4096)
def _number(text: str) -> int | None:
    if not (found := _NUMBER.fullmatch(text)):
        return None
    return (int(found[2], 8) if found[2] else int(found[3], 0)) * (-1 if found[1] else 1)


def _items(code: str, start: int, end: int) -> Iterator[re.Match[str]]:
    return re.compile(r"[^,\s][^,]*").finditer(code, start, end)


def _element_bytes(code: str, start: int, end: int) -> int | None:
    """None if the list does not start as a TFLite file does, in bytes or in words."""
    first = [_number(item[0].strip()) for item in islice(_items(code, start, end), 8)]
    if first[4:] == list(_MARK):
        return 1
    return 4 if first[1:2] == [int.from_bytes(_MARK, "little")] else None


def _elements(code: str, start: int, end: int, width: int) -> Iterator[int]:
    count = 1 << 8 * width
    for item in _items(code, start, end):
        value = _number(item[0].rstrip())
        if value is None or not -count // 2 <= value < count:
            line, text = code.count("\n", 0, item.start()) + 1, " ".join(item[0][:200].split())
            raise InputError(
                f"line {line}: {text[:40]!r} is not a {'byte' if width == 1 else 'word'}: the "
                "model's array must hold only numbers, with commas between them"
            )
        yield value % count


def _check_length(code: str, name: str, length: str, count: int, width: int) -> None:
    """An array that lost a line could still pass for a model."""
    stated = re.findall(
        rf"\b({name}_?(?:len|length|size))\b\s*=?\s*(\w+)\s*(?:;|$)", code, re.I | re.M
    )
    for title, text in [(f"{name}[]", length), *stated]:
        value = _number(text)
        # An array of words may end in padding that a length in bytes leaves out.
        if value is not None and count not in (value, -(-value // width)):
            raise InputError(
                f"{name} has {count:,} elements, but the length of {title} is {value:,}: convert "
                "the model again or, if the array is whole, mend the length"
            )
