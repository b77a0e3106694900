"""A PyTorch module, as its own exporter writes it in ONNX. Only a copy is ever run or changed."""

import copy
import inspect
import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.utils._pytree import tree_leaves

from fixedbp.datasets.in_memory import Gathered, gather
from fixedbp.errors import InputError
from fixedbp.importers.lengths import Length

_ASK = "give data= as an array or a loader of its inputs, or fixedbp.load(module, shape=...)"


def export(original: nn.Module, length: Length, path: Path) -> None:
    with _quietly(), torch.random.fork_rng(devices=[]), torch.no_grad():
        with _blaming("the module cannot be copied"):
            module = _copy(original).cpu().float().eval()
        shapes = _shapes(module, length)
        examples = tuple(torch.rand(1, *shape) for shape in shapes)
        sample = " and ".join(map(str, shapes))
        with _blaming(
            f"the module does not take a batch of floats whose samples are shaped {sample}"
        ):
            first, second = (_outputs(module, examples) for _ in range(2))
        # The exporter would leave a state out, and fix what is random.
        if not all(
            torch.allclose(a, b, equal_nan=True) for a, b in zip(first, second, strict=True)
        ):
            raise InputError(
                "in eval mode, the module answers differently to the same input. Pass any state "
                "in and out, to tie it with state=, and give dropout training=self.training"
            )
        if _keeps_samples_apart(module, shapes) is False:
            raise InputError(
                "the module's answer for one sample depends on the others along its input's first "
                "axis, which must be the batch. An LSTM or attention needs batch_first=True"
            )
        is_script = isinstance(module, torch.jit.ScriptModule)  # only the older exporter reads it
        with _blaming("PyTorch cannot export the module to ONNX"):
            torch.onnx.export(module, examples, path, dynamo=not is_script, verbose=False)


def _copy(module: Any) -> Any:
    module = getattr(module, "_orig_mod", module)  # inside torch.compile
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        module = module.module
    # A tensor that was computed, as by weight_norm or pruning, refuses to be copied.
    held = tree_leaves([list(vars(each).values()) for each in module.modules()])
    computed = (each for each in held if isinstance(each, torch.Tensor) and not each.is_leaf)
    return copy.deepcopy(module, {id(each): each.detach().clone() for each in computed})


def _input_names(module: Any) -> list[str]:
    """The arguments of `forward` that have no default."""
    if schema := getattr(module.forward, "schema", None):  # TorchScript's
        arguments = schema.arguments[1:]
        return [each.name for each in arguments if not each.has_default_value()]
    parameters = inspect.signature(module.forward).parameters.values()
    needed = (p for p in parameters if p.default is p.empty and p.kind < p.VAR_POSITIONAL)
    return [each.name for each in needed] or ["x"]


def _shapes(module: nn.Module, length: Length) -> list[tuple[int, ...]]:
    """A generator's (1, 8, 8) may be a batch or a sample, and only the module can tell."""
    names, data = _input_names(module), gather(length.data, takes_some=True)
    likely = replace(length, data=data).shapes(names) or _row(module, length)
    is_open = isinstance(data, Gathered) and data.are_batches is None
    if not is_open or _keeps_samples_apart(module, likely):
        return likely
    whole = replace(length, data=replace(data, are_batches=False, items=data.items[:1]))
    other = whole.shapes(names)
    return other if other and _keeps_samples_apart(module, other) else likely


def _keeps_samples_apart(module: nn.Module, shapes: list[tuple[int, ...]]) -> bool | None:
    """None if it takes no batch of two. Outputs may have the batch along any axis."""
    batch = tuple(torch.rand(2, *shape) for shape in shapes)
    changed = tuple(torch.cat([-each[:1], each[1:]]) for each in batch)
    try:
        pairs = zip(_outputs(module, batch), _outputs(module, changed), strict=True)
        return all(2 * a.isclose(b, equal_nan=True).sum() >= a.numel() for a, b in pairs)
    except Exception:
        return None


def _row(module: nn.Module, length: Length) -> list[tuple[int, ...]]:
    """A table has no axes. Its rows suit a dense network, whose first layer says their width."""
    weighted = [
        each for each in module.modules() if any(p.ndim > 1 for p in each.parameters(False))
    ]
    if length.data is None or not weighted or not all(isinstance(e, nn.Linear) for e in weighted):
        raise InputError(f"a PyTorch module does not say the shape of its input: {_ASK}")
    return [(next(each.in_features for each in weighted if isinstance(each, nn.Linear)),)]


def _outputs(module: nn.Module, examples: tuple[torch.Tensor, ...]) -> list[torch.Tensor]:
    results = tree_leaves(module(*(each.clone() for each in examples)))
    return [each.clone() for each in results if isinstance(each, torch.Tensor)]


@contextmanager
def _blaming(problem: str) -> Iterator[None]:
    """Around calls that run the user's code, which can raise anything."""
    try:
        yield
    except ModuleNotFoundError:
        raise
    except Exception as error:
        cause = error.__cause__ or error  # the exporter wraps it in pages of advice
        detail = str(cause).strip().partition("\n")[0][:300] or type(cause).__name__
        raise InputError(f"{problem} ({detail})") from error


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter prints, warns and logs as it goes."""
    level, unseen = logging.root.manager.disable, io.StringIO()
    logging.disable(logging.CRITICAL)
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            redirect_stdout(unseen),
            redirect_stderr(unseen),
        ):
            yield
    finally:
        logging.disable(level)
