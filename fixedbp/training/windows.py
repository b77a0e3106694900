"""What the user asks of the windows of recordings."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from fixedbp import preprocessing
from fixedbp.datasets import Dataset, Part
from fixedbp.datasets.tables import names
from fixedbp.errors import InputError
from fixedbp.frontends.front_end import FrontEnd
from fixedbp.frontends.signals import LogMel, Raw, Signal, Spectrum, Trend
from fixedbp.preprocessing.signals import Features
from fixedbp.training.goal import Goal

SMALL_BUDGET = 5000
_SMALL_WINDOW = 256
"""Values. A chip with flash for only a small budget has little RAM, and holds a window twice."""
_FEWEST_FRAMES = 16
_FEWEST_BANDS, _BANDS_FOR_WORDS = 8, 32
_DENSEST = 4
_MOST_VALUES = 24_000_000


@dataclass(frozen=True)
class Windows:
    window: int | None
    stride: int | None
    features: Features | None
    horizon: int | None = None
    forecast: tuple[int, ...] = ()
    """The channels, once the data shows them."""

    @property
    def as_recordings(self) -> bool | None:
        """Whether a table's rows are readings in time. None leaves it to the data."""
        if self.window == 1:
            return False
        return True if self != Windows(None, None, None) else None

    def check(self, dataset: Dataset, initial: FrontEnd | None) -> None:
        """`initial` is the front end of an --init model."""
        assert dataset.train
        if self.as_recordings and not dataset.train.is_recordings:
            raise InputError(
                "--window, --stride, --features and --horizon are for recordings, and these are not"
            )
        if initial and (signal := initial.signal):
            for option, asked, has in (
                ("window", self.window, signal.window),
                ("stride", self.stride, signal.stride),
                ("features", self.features, "spectrum" if signal.is_sound else signal.kind),
                ("horizon", self.horizon, signal.horizon),
            ):
                if asked not in (None, has):
                    raise InputError(f"--{option} {asked} differs from the --init model's {has}")

    def forecasting(self, dataset: Dataset, targets: Sequence[str]) -> tuple[Self, Dataset]:
        """The channels that are named as targets, or else all, are those of a forecast."""
        columns = dataset.columns
        if not self.horizon or dataset.for_testing.x[0].is_sound:
            return self, dataset
        if self.horizon < 0:
            raise InputError("--horizon counts readings, from 0")
        count = len(columns.feature_decimals)
        header = list(columns.features or [""] * count)
        places = [
            n for n in range(count + len(columns.left_out)) if n not in columns.left_out_places
        ]
        for place, name in zip(columns.left_out_places, columns.left_out, strict=True):
            header.insert(place, name)
        named = [n for each in targets for n in names.stated(each, header, len(header))]
        if unused := [n for n in named if n not in places]:
            raise InputError(
                f"a forecast is of a channel, and {header[unused[0]]} was left out of those, as a "
                "column that only rises or stays still is: --keep-column makes it one"
            )
        forecast = tuple(dict.fromkeys(map(places.index, named or places)))
        columns = replace(
            columns,
            targets=tuple(columns.features[n] for n in forecast if columns.features),
            target_decimals=tuple(columns.feature_decimals[n] for n in forecast),
        )
        return replace(self, forecast=forecast), replace(dataset, columns=columns)

    def fronts(
        self, dataset: Dataset, goal: Goal, are_small: bool, notes: list[str]
    ) -> list[FrontEnd]:
        asked = self.window, self.stride, self.features
        is_regression = goal.task == "regression"
        fronts, said = preprocessing.fronts_for(dataset, *asked, for_regression=is_regression)
        notes += said

        def suited(signal: Signal) -> Signal:
            signal = replace(signal, horizon=self.horizon or 0, forecast=self.forecast)
            if goal.has_events and isinstance(signal, LogMel):
                return signal.with_bands(_BANDS_FOR_WORDS)
            return _smaller(signal) if are_small else signal

        return [preprocessing.front_of(suited(f.signal), dataset) for f in fronts if f.signal]

    def as_chosen(self, front: FrontEnd) -> "Windows":
        """These options, with the window that was chosen."""
        assert front.signal
        return replace(self, window=front.signal.window, stride=front.signal.stride)


def _smaller(signal: Signal) -> Signal:
    if isinstance(signal, Spectrum) and math.prod(signal.shape) > _SMALL_WINDOW:
        return signal.with_bands(_FEWEST_BANDS)
    return _averaged(signal) if isinstance(signal, Raw) else signal


def _averaged(raw: Raw) -> Raw:
    while math.prod(raw.shape) > _SMALL_WINDOW and raw.frames >= 2 * _FEWEST_FRAMES:
        if not (coarser := raw.averaging(2 * raw.frame)):
            break
        raw = coarser
    return raw


def with_more_windows(front: FrontEnd, part: Part) -> FrontEnd:
    """Training gets a shorter stride, so that it sees each event in more places."""
    if not (signal := front.signal):
        return front
    values = sum(signal.count(each.length) for each in part.x) * math.prod(signal.shape)
    times = max(1, min(_DENSEST, _MOST_VALUES // values))
    if isinstance(signal, Trend):
        stride = -(-signal.stride // times)
        return replace(front, signal=replace(signal, stride=stride, hop=stride))
    hops = -(-signal.stride // (signal.hop * times))
    return replace(front, signal=replace(signal, stride=hops * signal.hop))
