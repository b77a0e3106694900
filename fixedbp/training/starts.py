"""From the data and the options to the models that training may start from."""

from dataclasses import replace

import numpy as np

from fixedbp import preprocessing
from fixedbp.datasets import Dataset
from fixedbp.errors import InputError
from fixedbp.models.head import Task
from fixedbp.models.model import Model
from fixedbp.preprocessing import holdout
from fixedbp.training.design import Start
from fixedbp.training.events import Events
from fixedbp.training.framing import Framing
from fixedbp.training.goal import Goal
from fixedbp.training.windows import Windows


def checked_task(
    dataset: Dataset, task: Task | None, init: Model | None, windows: Windows, *, is_taught: bool
) -> Task | None:
    """The task, with what recordings show of it. Only anomalies, and an --init model that is to
    teach a smaller one, need no labels."""
    if not (part := dataset.train):
        raise InputError("it has no labelled samples to train on")
    if part.is_recordings:
        signal = init and init.front.signal
        if windows.forecast or (signal and signal.forecast) or part.x[0].targets is not None:
            return "regression"
        if task == "regression" and not is_taught:
            raise InputError(
                "a regression on recordings needs sensor logs, and a --target-column or a --horizon"
            )
    if part.y is not None or task == "anomaly" or is_taught:
        return task
    raise InputError(
        "its recordings have no labels: give a file or a folder for each class, a column of "
        "labels, or --task anomaly"
        if part.is_recordings
        else "it has no labelled samples to train on"
    )


def continuing(
    model: Model, dataset: Dataset, framing: Framing, needs_test: bool, seed: int
) -> tuple[Start, Dataset]:
    assert dataset.train
    model = framing.for_initial(model, dataset.train)
    if needs_test:
        by_label = holdout.has_classes(model, dataset.train.y)
        dataset = holdout.with_held_out(dataset, model.front, by_label, seed)
    assert dataset.train
    model = preprocessing.with_inferred_head(model, replace(dataset, test=None), needs_proof=False)
    return framing.design.continuing(model, dataset.train), dataset


def new(
    dataset: Dataset,
    task: Task | None,
    framing: Framing,
    windows: Windows,
    events: Events | None,
    split_seed: int | None,
    rng: np.random.Generator,
    notes: list[str],
) -> tuple[list[Start], Dataset]:
    """A start for each front end that suits the data. With a seed, the data gets a test part."""
    assert dataset.train
    design, first, columns = framing.design, None, dataset.columns
    if dataset.train.is_recordings and task == "regression":
        goal = Goal("regression", None, len(windows.forecast or columns.target_places))
    else:
        goal = Goal.of(dataset.train.y, columns.targets, task, design.recipe)
    goal = replace(goal, has_events=bool(events))
    if dataset.train.is_recordings:
        if framing.frame or framing.pixels:
            raise InputError("--frame and --pixels are for pictures, and these are recordings")
        windows = events.windows if events else windows
        first = windows.fronts(dataset, goal, False, notes)[0]
    if split_seed is not None:
        dataset = holdout.with_held_out(dataset, first, goal.task != "regression", split_seed)
    assert dataset.train
    if first:
        fronts = windows.as_chosen(first).fronts(dataset, goal, design.needs_small_windows, notes)
    else:
        fronts = [framing.front(dataset.train, not goal.classes, notes)]
    return design.starts(fronts, goal, rng), dataset
