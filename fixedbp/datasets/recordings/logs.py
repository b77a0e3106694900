"""Tables of readings, cut wherever a window must end."""

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from fixedbp.datasets import labels
from fixedbp.datasets.options import ReadOptions
from fixedbp.datasets.recording import Recording
from fixedbp.datasets.recordings import checks, roles
from fixedbp.datasets.recordings.clock import Clock, ClockFit
from fixedbp.datasets.recordings.roles import Survey
from fixedbp.datasets.tables import faults, samples
from fixedbp.datasets.tables.cells import Cells
from fixedbp.datasets.tables.roles import Roles
from fixedbp.errors import about
from fixedbp.frontends.columns import Columns
from fixedbp.numeric.arithmetic import Mask


@dataclass(frozen=True)
class Stretch:
    recording: Recording
    label: str | None = None
    group: str | None = None
    follows_gap: bool = False


def read(
    tables: dict[str, Cells], options: ReadOptions, needs_labels: bool, notes: list[str]
) -> tuple[list[list[Stretch]], Columns]:
    """Each file's stretches. Unless `options` knows the channels, these files determine them."""
    surveys, found, known = {}, [], options.columns
    for name, cells in tables.items():
        with about(name):
            surveys[name] = Survey.of(cells, options, needs_label=needs_labels and len(tables) == 1)
    channels, guesses = [], defaultdict[str, list[str]](list)
    if is_new := not known.feature_decimals:
        channels = roles.channels(list(surveys.values()))
        checks.check_columns(list(surveys.values()), channels, options, needs_labels)
    for name, survey in surveys.items():
        with about(name):
            channels = survey.channels(known) if known.feature_decimals else channels
            good = _good_rows(survey, channels, options)
        cells, values = survey.cells, survey.cells.numbers[:, channels]
        reasons = {n: why for n, why in survey.reasons.items() if n not in channels}
        table = Roles(channels, survey.targets if survey.label is None else [survey.label], reasons)
        targets = cells.numbers[:, survey.targets].astype(np.float64) if survey.targets else None
        said = samples.notes_on(
            cells, replace(table, reasons={}) if known.feature_decimals else table, good
        )
        notes += [
            f"{name}: {note}" if note.startswith(("Passed", "Dropped")) else note for note in said
        ]
        if is_new:
            rows = slice(None) if good.all() else good
            y = None if targets is None else targets[rows]
            known = _finest(known, samples.record(cells, table, {}, channels, values[rows], y))
        with about(name):
            starts, fit, guess = _timing(survey, reasons, options)
        if guess:
            guesses[guess].append(name)
        whole = Recording(name, values, fit.rate, rate_error=fit.error, targets=targets)
        found.append(_stretches(whole, survey, starts, fit, good))
    unnamed = [name for name, cells in tables.items() if not cells.sheet.header]
    if unnamed and len(known.features) > 1:
        notes.append(
            f"Took the channels of {labels.listing(unnamed, 3)}, with no header, to be in the "
            f"order {labels.listing(known.features)}."
        )
    for guess, files in guesses.items():
        where = f" in {labels.listing(files, 3)}" * (len(files) < len(tables))
        notes.append(f"{guess}{where}; --sample-rate states the rate.")
    return found, known


def _finest(known: Columns, found: Columns) -> Columns:
    """The first log's columns, with the most decimals that any log has."""
    features, targets = (
        tuple(map(max, zip(old or new, new or old, strict=True)))
        for old, new in (
            (known.feature_decimals, found.feature_decimals),
            (known.target_decimals, found.target_decimals),
        )
    )
    first = known if known.feature_decimals else found
    return replace(first, feature_decimals=features, target_decimals=targets)


def _good_rows(survey: Survey, channels: list[int], options: ReadOptions) -> Mask:
    cells, label = survey.cells, survey.label
    found = [*faults.in_numbers(cells, channels), *faults.in_groups(cells, survey.stated.group)]
    if survey.targets and options.needs_targets:
        found += faults.in_numbers(cells, survey.targets)
    if label is not None and options.needs_targets:
        is_worded = cells.has_word_labels(label)
        found += (
            faults.in_words(cells, label, "a label")
            if is_worded
            else faults.in_numbers(cells, [label])
        )
    return faults.good_rows(cells, found, options.drop_bad_rows)


def _timing(
    survey: Survey, reasons: dict[int, str], options: ReadOptions
) -> tuple[Mask, ClockFit, str | None]:
    """The rows that start a recording, what the clock shows, and any guess at its unit."""
    cells, starts = survey.cells, survey.cells.follows("empty", "header")
    for column in survey.stated.group:
        starts |= cells.changes(column)
    clock = Clock.finest(cells, [column for column in reasons if reasons[column] == roles.RISES])
    if not (clock and clock.rises):
        checks.check_order(cells, list(reasons))
    fit = clock.fit(starts) if clock else ClockFit(starts, np.zeros(len(cells)))
    for changes in (cells.changes(n) for n in reasons if reasons[n] == roles.MARKS):
        # Where the clock runs on through every change, the column is rather a coarser clock.
        if not fit.rate or fit.lost[changes].any():
            starts = starts | changes
    if options.sample_rate:
        fit = replace(fit, rate=options.sample_rate, error=0.0)
    guess = clock.guess if clock and fit.rate and not options.sample_rate else None
    return starts | fit.restarts, fit, guess


def _stretches(
    whole: Recording, survey: Survey, starts: Mask, fit: ClockFit, good: Mask
) -> list[Stretch]:
    cells, label, group = survey.cells, survey.label, next(iter(survey.stated.group), None)
    is_lost = (fit.lost > 0) | np.diff(good, prepend=good[0])
    breaks = starts | is_lost | (label is not None and cells.changes(label))
    is_end = np.concatenate([[True], starts[1:], [True]])
    # What a stray empty row cuts off is no capture.
    shortest, found, before = np.median(np.diff(np.flatnonzero(is_end))) / 2, [], 0
    for a, b in pairwise([0, *(np.flatnonzero(breaks[1:]) + 1).tolist(), len(cells)]):
        is_clip, is_stall = is_end[a] and is_end[b] and b - a >= shortest, 0 < fit.lost[a] < before
        piece = replace(whole.piece(a, b), is_clip=bool(is_clip), follows_stall=bool(is_stall))
        before = b - a
        if good[a]:
            texts = [None if n is None else cells.label(a, n) for n in (label, group)]
            found.append(Stretch(piece, texts[0], texts[1], bool(is_lost[a] and not starts[a])))
    return found
