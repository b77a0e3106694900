"""Tensors, loaders and generators as arrays. No framework is imported for that."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fixedbp.datasets.dataset import Dataset
from fixedbp.datasets.options import ReadOptions
from fixedbp.errors import InputError


class _Room(NamedTuple):
    items: int
    values: int


_FOR_ALL, _FOR_SOME = _Room(200_000, 250_000_000), _Room(10_000, 50_000_000)
_ENDLESS = -1  # the cardinality of a tf.data.Dataset that repeats


@dataclass(frozen=True, eq=False)
class Gathered:
    """What a loader gave. Each item is an array, or a tuple or mapping of them."""

    items: list[Any]
    are_batches: bool | None
    """None if the loader does not say."""
    notes: tuple[str, ...] = ()

    def joined(self, options: ReadOptions) -> Any:
        """One item, with all the samples in each of its arrays."""
        is_batch = (
            _is_batch(self.items[0], options) if self.are_batches is None else self.are_batches
        )
        try:
            joined = _joined(self.items, np.concatenate if is_batch else np.stack)
        except (ValueError, KeyError, TypeError, IndexError) as error:
            raise InputError(f"the loader's items are not all shaped alike ({error})") from error
        if not isinstance(joined, tuple):
            return joined
        # Any labels follow the inputs, as in a TensorDataset.
        inputs = len(options.model.front.ports) if options.model else 0
        if len(joined) == inputs + 1 > 2:
            return list(joined[:-1]), joined[-1]
        if len(joined) > 2 and options.model and not inputs:
            raise InputError(f"the loader gives {len(joined)} arrays at a time, not x or (x, y)")
        return joined[0] if len(joined) == 1 else joined


def packages_of(thing: object) -> set[str]:
    """Those that its class and the class's bases come from."""
    return {each.__module__.partition(".")[0] for each in type(thing).__mro__}


def gather(data: Any, *, takes_some: bool = False) -> Any:
    """Arrays in the place of tensors, and a loader's items. Other data stays as it is.

    A loader that is too long is refused, unless some of its samples will do.
    """
    if data is None or isinstance(data, str | os.PathLike | Dataset | Gathered):
        return data
    if callable(data) and not isinstance(data, Iterable):  # as a representative dataset is
        data = data()
    is_plain = isinstance(data, tuple | list | Mapping) or hasattr(data, "__array__")
    if is_plain and not _is_list_of_items(data):
        return _as_arrays(data)
    if isinstance(data, bytes) or not (isinstance(data, Iterable) or _by_index(data)):
        raise InputError(
            f"an object of the type {type(data).__name__} is no data: give a path, an array or "
            "tensor, a pair (x, y), a data frame or a loader"
        )
    return _gathered(data, takes_some)


def _is_list_of_items(data: Any) -> bool:
    """Whether it is like `list(loader)`: of pairs of tensors, or of arrays that are unlike."""
    first = data[0] if isinstance(data, list) and data else None
    if not (isinstance(first, tuple | list) and first and getattr(first[0], "shape", None)):
        return False
    is_collated = len(first) <= 2 and hasattr(first[0], "detach")
    return is_collated or len({tuple(getattr(each, "shape", ())) for each in first}) > 1


def _as_arrays(value: Any) -> Any:
    """Data frames stay, for their columns' names."""
    if isinstance(value, Mapping):
        return {str(key): _as_arrays(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        if value and isinstance(value[0], int | float | str) and isinstance(value, list):
            return value
        return (list if isinstance(value, list) else tuple)(map(_as_arrays, value))
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        return (
            value.float() if value.is_floating_point() and value.itemsize < 4 else value
        ).numpy()
    is_tensor = hasattr(value, "__array__") and not hasattr(value, "columns")
    return np.asarray(value) if is_tensor else value


def _gathered(loader: Any, takes_some: bool) -> Gathered:
    room, items, values = _FOR_SOME if takes_some else _FOR_ALL, list[Any](), 0
    too_long = InputError(
        f"the loader gives over {room.items:,} batches or {room.values:,} values, and may be "
        "endless: give a part of it"
    )
    source, which = loader, "the first"
    if indexed := _by_index(loader):
        count, item = indexed
        most = count and min(room.items, max(1, room.values // _values(_item(item(0)))))
        if count > most and not takes_some:
            raise too_long
        # Such data is often sorted by class.
        source = (
            (item(number * count // most) for number in range(most))
            if count > most
            else map(item, range(count))
        )
        which = f"of {count:,}, evenly spread" * (count > most)
    elif not takes_some and hasattr(loader, "cardinality") and loader.cardinality() == _ENDLESS:
        raise too_long
    for each in source:
        if len(items) >= room.items or values >= room.values:
            if not takes_some:
                raise too_long
            break
        items.append(_item(each))
        values += _values(items[-1])
    else:
        which = which if indexed else ""
    if not items:
        raise InputError("the loader gives no samples; a generator gives its own only once")
    note = f"Took {len(items):,} batches or samples from the loader, {which}."
    return Gathered(items, _gives_batches(loader), (note,) if which else ())


def _by_index(loader: Any) -> tuple[int, Callable[[int], Any]] | None:
    """How many items it has and how to get one, if they can be had in any order."""
    if type(getattr(loader, "sampler", None)).__name__ == "SequentialSampler" and loader.batch_size:
        samples, size = range(len(loader.dataset)), loader.batch_size
        return len(loader), lambda n: loader.collate_fn(
            [loader.dataset[index] for index in samples[n * size : (n + 1) * size]]
        )
    is_stream = _is_torchs(loader, "IterableDataset")
    if hasattr(loader, "__getitem__") and hasattr(loader, "__len__") and not is_stream:
        return len(loader), loader.__getitem__
    return None


def _gives_batches(loader: Any) -> bool | None:
    if getattr(loader, "batch_sampler", None) is not None:
        return True
    if hasattr(loader, "element_spec"):  # tf.data leaves a batch's length open
        return True if next(_leaves(loader.element_spec)).shape[:1].as_list() == [None] else None
    return False if _is_torchs(loader, "Dataset") else None


def _is_torchs(thing: object, base: str) -> bool:
    return any(each.__name__ == base and "torch" in each.__module__ for each in type(thing).__mro__)


def _item(item: Any) -> Any:
    """A copy, since a generator may fill the same array again."""
    if isinstance(item, Mapping):
        return {str(key): _item(each) for key, each in item.items()}
    is_numbers = isinstance(item, list) and all(isinstance(each, int | float) for each in item)
    if isinstance(item, list | tuple) and not is_numbers:
        return tuple(map(_item, item))
    return np.array(_as_arrays(item))


def _leaves(item: Any) -> Iterator[Any]:
    if not isinstance(item, tuple | Mapping):
        yield item
        return
    for each in item.values() if isinstance(item, Mapping) else item:
        yield from _leaves(each)


def _values(item: Any) -> int:
    return max(1, sum(each.size for each in _leaves(item)))


def _is_batch(item: Any, options: ReadOptions) -> bool:
    """A batch's arrays have one length. Beyond that, a model knows the shape of a sample."""
    x, *others = _leaves(item)
    if not x.ndim or any(each.shape[:1] != x.shape[:1] for each in others):
        return False
    if not options.model:
        return bool(x.ndim > 1 or others)
    front = options.model.front
    shape = front.ports[0].shape if front.ports else front.shape
    if np.prod(shape) in (x[:1].size, x.size):
        return bool(x[:1].size == np.prod(shape))
    return bool(x.ndim > len(shape))


def _joined(items: list[Any], join: Callable[[list[Any]], NDArray[Any]]) -> Any:
    if isinstance(items[0], Mapping):
        return {key: _joined([item[key] for item in items], join) for key in items[0]}
    if isinstance(items[0], tuple):
        return tuple(_joined(list(parts), join) for parts in zip(*items, strict=True))
    return join(items)
