"""What a data set's `y` means: class names or real targets."""

import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fixedbp.datasets.dataset import natural_key
from fixedbp.errors import InputError
from fixedbp.models.samples import UNKNOWN_CLASS
from fixedbp.numeric.arithmetic import Floats, Ints, Mask

_MOST_GUESSED_CLASSES = 20
_BACKGROUND = ("other", "background", "noise", "silence", "unknown", "none")
_NORMAL = ("normal", "nominal", "ok", "good", "healthy", "baseline", "benign", "false", "no", "0")


def are_flags(y: NDArray[Any]) -> bool:
    """Several columns of 0s and 1s."""
    return y.ndim == 2 and y.shape[1] > 1 and y.dtype.kind != "U" and bool(np.isin(y, (0, 1)).all())


def is_one_hot(y: NDArray[Any]) -> bool:
    return are_flags(y) and bool((y.sum(1) == 1).all())


def hardened(y: NDArray[Any]) -> NDArray[Any]:
    """Rows of probabilities, as from label smoothing, as one-hot rows. Other labels stay."""
    are_shares = y.ndim == 2 and y.shape[1] > 1 and y.dtype.kind == "f" and y.min() >= 0
    if not are_shares or not np.allclose(y.sum(axis=1), 1, atol=1e-3):
        return y
    return np.asarray(y.argmax(axis=1)[:, None] == np.arange(y.shape[1]), y.dtype)


def look_like_classes(y: NDArray[Any]) -> bool:
    """Text, one-hot rows, or a few whole numbers that mostly repeat."""
    if y.dtype.kind == "U" or is_one_hot(y):
        return True
    if y.size != len(y) or (y % 1).any():
        return False
    values = np.unique(y).astype(np.float64)
    consecutive = values[0] in (0, 1) and values[-1] - values[0] == len(values) - 1
    if consecutive:
        return len(values) <= max(10, len(y) // 2)
    return len(values) <= min(_MOST_GUESSED_CLASSES, max(2, len(y) // 5))


def may_be_counts(y: NDArray[Any]) -> bool:
    """So many numbered classes that they could as well be an amount, such as cycles left."""
    is_numbers = y.dtype.kind != "U" and y.size == len(y)
    return is_numbers and look_like_classes(y) and len(np.unique(y)) > _MOST_GUESSED_CLASSES


def names(y: NDArray[Any]) -> NDArray[np.str_]:
    """Each sample's class name. 3, 3.0 and "3" are one class."""
    if is_one_hot(y):
        y = y.argmax(axis=1)
    if y.size != len(y):
        task = "multilabel" if are_flags(y) else "regression"
        raise InputError(
            "the labels have several columns that are not one-hot, so are not classes: "
            f"is --task {task} meant?"
        )
    y = y.ravel()
    if y.dtype.kind == "U":
        return y
    values, positions = np.unique(y.astype(np.float64) + 0.0, return_inverse=True)
    return np.array([f"{value:.15g}" for value in values])[positions]


def folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def spelling(name: str) -> str:
    """A key that is equal for "Tea" and "tea."; but "A" and "a" can be two classes."""
    return folded(name).rstrip(".") if len(name) > 1 else name


def in_order(labels: Iterable[str]) -> tuple[str, ...]:
    distinct = {str(label) for label in labels}
    try:
        return tuple(sorted(distinct, key=lambda name: (float(name), name)))
    except ValueError:
        return tuple(sorted(distinct, key=natural_key))


def indices(y: NDArray[Any], classes: tuple[str, ...], *, are_guessed: bool) -> Ints:
    """Match labels to classes by name; one that the model lacks is UNKNOWN_CLASS."""
    distinct, positions = np.unique(names(y), return_inverse=True)
    known = {name: index for index, name in enumerate(classes)}
    alike = {spelling(name): index for name, index in known.items()}
    found = np.array(
        [known.get(name, alike.get(spelling(name), UNKNOWN_CLASS)) for name in distinct]
    )
    if (found == UNKNOWN_CLASS).all():
        raise InputError(
            f"none of its labels ({listing(distinct)}) is one of the model's classes "
            f"({listing(classes)})" + ": name them with quantize --classes" * are_guessed
        )
    return found[positions]


def flags(y: NDArray[Any], classes: tuple[str, ...]) -> NDArray[np.int8]:
    """Which labels each sample has: from a column of 0s and 1s for each, or from one name."""
    if y.dtype.kind == "U":
        y = indices(y, classes, are_guessed=False)[:, None] == np.arange(len(classes))
    y = y.reshape(len(y), -1)
    if y.shape[1] != len(classes) or not np.isin(y, (0, 1)).all():
        raise InputError(
            f"a multilabel model needs a column of 0s and 1s for each of its {len(classes)} "
            "outputs; in a table, name them with --target-column"
        )
    return y.astype(np.int8)


def is_normal(name: str) -> bool:
    return folded(name) in _NORMAL


def is_background(name: str) -> bool:
    return folded(name).strip("_") in _BACKGROUND


def anomalous(y: NDArray[Any]) -> Mask:
    """Which samples have a label that does not say "normal"."""
    distinct, positions = np.unique(names(y), return_inverse=True)
    is_odd = np.array([not is_normal(name) for name in distinct])
    if is_odd.all() and len(distinct) > 1:
        raise InputError(
            f"none of its labels ({listing(distinct)}) marks normal samples: call those normal "
            "or 0, or leave the labels out with --ignore-column"
        )
    return np.asarray(is_odd[positions])


def strata(y: NDArray[Any]) -> NDArray[Any]:
    """What a split should keep in proportion: each sample's class, or its rarest label."""
    if not are_flags(y) or is_one_hot(y):
        return names(y)
    rarity = y / np.maximum(y.sum(axis=0), 1)
    return np.where(y.any(axis=1), rarity.argmax(axis=1), -1)


def targets(y: NDArray[Any], outputs: int | None = None) -> Floats:
    if y.dtype.kind == "U":
        raise InputError(
            f"a regression needs numbers as targets, not text such as {str(y.flat[0])!r}"
        )
    y = y.reshape(len(y), -1).astype(np.float64)
    if outputs is not None and y.shape[1] != outputs:
        raise InputError(
            f"it has {y.shape[1]} targets a sample, but the model has {outputs} outputs"
        )
    return y


def listing(items: Iterable[object], most: int = 10) -> str:
    texts = [str(item) for item in items]
    return ", ".join(texts[:most]) + (", ..." if len(texts) > most else "")
