"""A recipe is a TOML file with the arguments that a model's features got from their library."""

import tomllib
from dataclasses import MISSING, dataclass, fields
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from fixedbp.errors import InputError, parsing
from fixedbp.files import bundled, check_file


@dataclass(frozen=True, kw_only=True)
class _TfSignal:
    """Those of stft and linear_to_mel_weight_matrix, with their defaults; and what lies between."""

    sample_rate: int
    frame_length: int
    frame_step: int
    fft_length: int | None = None
    num_mel_bins: int = 20
    lower_edge_hertz: float = 125
    upper_edge_hertz: float = 3800
    power: Literal[1, 2]
    log_offset: float
    num_mfccs: int | None = None
    divide_by_peak: bool = False

    def settings(self) -> dict[str, Any]:
        return {
            "rate": self.sample_rate,
            "frame": self.frame_length,
            "hop": self.frame_step,
            "size": self.fft_length or 1 << (self.frame_length - 1).bit_length(),
            "start": 0,
            "bands": self.num_mel_bins,
            "hertz": (self.lower_edge_hertz, self.upper_edge_hertz),
            "power": int(self.power),
            "floor": self.log_offset,
            "mfccs": self.num_mfccs,
            "divides_by_peak": self.divide_by_peak,
        }


@dataclass(frozen=True, kw_only=True)
class _Librosa:
    """Those of melspectrogram, power_to_db and mfcc, with their defaults. TOML has no None."""

    sr: int
    n_fft: int = 2048
    hop_length: int = 512
    win_length: int | None = None
    center: bool = True
    power: Literal[1, 2] = 2
    n_mels: int = 128
    fmin: float = 0
    fmax: float | None = None
    htk: bool = False
    norm: Literal["slaney", "none"] = "slaney"
    ref: Literal[1, "max"] = 1
    amin: float = 1e-10
    top_db: float | Literal["none"] = 80
    n_mfcc: int | None = None

    def settings(self) -> dict[str, Any]:
        frame = self.win_length or self.n_fft
        return {
            "rate": self.sr,
            "frame": frame,
            "hop": self.hop_length,
            "size": self.n_fft,
            "start": (self.n_fft - frame) // 2 - self.n_fft // 2 * self.center,
            "bands": self.n_mels,
            "hertz": (self.fmin, self.sr / 2 if self.fmax is None else self.fmax),
            "is_htk": self.htk,
            "has_equal_areas": self.norm == "slaney",
            "power": int(self.power),
            "floor": self.amin,
            "counts_from_top": self.ref == "max",
            "top_db": None if self.top_db == "none" else self.top_db,
            "mfccs": self.n_mfcc,
        }


_LIBRARIES: dict[str, type[_TfSignal | _Librosa]] = {"tf.signal": _TfSignal, "librosa": _Librosa}
_IN_WORDS = {int: "a whole number from 1", float: "a number", bool: "true or false"}


def shipped() -> dict[str, Path]:
    return {path.stem: path for path in sorted((bundled("data") / "recipes").glob("*.toml"))}


def read(path: Path) -> dict[str, Any]:
    """The fields of `Mel` that do not depend on the model."""
    check_file(path)
    with parsing("TOML file"):
        given = tomllib.loads(path.read_text("utf-8-sig", "replace"))
    if (library := str(given.pop("library", None))) not in _LIBRARIES:
        raise InputError('it needs the line library = "tf.signal" or library = "librosa"')
    known = {field.name: field for field in fields(_LIBRARIES[library])}
    for key, value in given.items():
        if key not in known:
            raise InputError(f"{key:.60} is not one of {library}'s keys: {', '.join(known)}")
        if not any(_is(value, choice) for choice in _choices(known[key].type)):
            wanted = (_IN_WORDS.get(each, repr(each)) for each in _choices(known[key].type))
            raise InputError(f"{key} is {' or '.join(wanted)}, not {value!r:.60}")
    if lacking := [key for key in known if known[key].default is MISSING and key not in given]:
        raise InputError(f"it lacks {', '.join(lacking)}")
    return {"library": library} | _LIBRARIES[library](**given).settings()


def _choices(kind: Any) -> list[Any]:
    """The types and the literal values that an annotation allows."""
    if not get_origin(kind):
        return [kind] * (kind is not type(None))
    return [choice for each in get_args(kind) for choice in _choices(each)]


def _is(value: Any, choice: Any) -> bool:
    if choice is int:
        return type(value) is int and value > 0
    if choice is float:
        return type(value) in (int, float)
    return type(value) is bool if choice is bool else type(value) is not bool and value == choice
