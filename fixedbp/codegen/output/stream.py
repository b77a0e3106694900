"""The stream of a model of recordings as C will have it."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from fixedbp.codegen.asm.builder import Builder
from fixedbp.codegen.kernels.helium import spectrum as helium
from fixedbp.codegen.output.novelty import NoveltyPlan
from fixedbp.codegen.output.units import ConversionPlan
from fixedbp.codegen.plan.columns import columns_plan
from fixedbp.codegen.plan.interface import Interface
from fixedbp.codegen.plan.network import Plan
from fixedbp.codegen.shared.c_types import INT16, Array, CType
from fixedbp.frontends.signals import (
    Mel,
    Micro,
    Raw,
    Signal,
    Trend,
    events,
    filterbank,
    mel,
    micro,
    spectra,
)
from fixedbp.frontends.signals.fft import TWIDDLE_BITS, Fft
from fixedbp.frontends.signals.sampled import Sampled
from fixedbp.models.listener import Listener
from fixedbp.models.model import QuantizedModel
from fixedbp.models.novelty import Summary
from fixedbp.numeric.arithmetic import Ints

_MOST_PERIOD_ERROR = 1e-4
_COUNTERS_BYTES = 8


@dataclass(frozen=True)
class FftPlan:
    fft: Fft
    saves_flash: bool
    points_in_stream: bool = False
    twiddle_bits = TWIDDLE_BITS

    @property
    def twiddle_type(self) -> CType:
        """A 32-bit core loads words faster than signed halves."""
        return CType(16 if self.saves_flash else 32, signed=True)

    @property
    def hann(self) -> Array:
        return Array("hann", CType(16, signed=True), self.fft.hann)

    @property
    def starts(self) -> Array:
        """The first sample of each of the first stage's transforms."""
        return Array.of("starts", 2 * self.fft.order[:: self.fft.first_radix])

    @property
    def twiddles(self) -> Array:
        """Stage by stage, three cosines and sines for each place in a transform."""
        return Array("twiddles", self.twiddle_type, self._of_stages())

    @property
    def turns(self) -> Array:
        """A cosine and a sine for each of the lower half of the bins, from 1."""
        bins = np.arange(1, self.fft.points // 2 + 1)
        return Array("turns", self.twiddle_type, self._pairs(bins, self.fft.size))

    def _of_stages(self) -> Ints:
        places = ((np.outer(range(span), (1, 2, 3)), 4 * span) for span in self.fft.spans)
        return np.concatenate([self._pairs(*each) for each in places])

    def _pairs(self, steps: Ints, turn: int) -> Ints:
        return np.stack(self.fft.twiddles(steps, turn), axis=-1).ravel()


class MicroFftPlan(FftPlan):
    """The microfrontend's tables."""

    @property
    def hann(self) -> Array:
        return Array.of("hann", micro.HANN)

    @property
    def places(self) -> Array:
        """The point that each pair of samples starts as."""
        return Array.of("places", np.argsort(self.fft.order))

    def _pairs(self, steps: Ints, turn: int) -> Ints:
        return np.stack(micro.twiddles(steps, turn), axis=-1).ravel()


@dataclass(frozen=True, eq=False)
class StreamPlan:
    model: QuantizedModel
    signal: Signal
    saves_flash: bool
    points_in_stream: bool = False
    counts_zeros: bool = False
    has_vectors: bool = False
    columns: Plan | None = None
    """The network that its listener runs, if that is not the whole one."""
    spectra, filterbank, mel, micro = spectra, filterbank, mel, micro

    @classmethod
    def of(cls, plan: Plan) -> Self | None:
        if not (signal := plan.model.source.front.signal):
            return None
        target = plan.target
        saves_flash = plan.optimize == "size" or target.architecture == "avr"
        points_in_stream = not target.stack_holds(signal.fft_bytes)
        has_vectors = "helium" in target.families and not (
            saves_flash or isinstance(signal, Raw | Trend)
        )
        traits = saves_flash, points_in_stream, target.counts_zeros, has_vectors
        return cls(plan.model, signal, *traits, columns_plan(plan))

    @cached_property
    def listener(self) -> Listener | None:
        return Listener.of(self.model)

    @cached_property
    def novelty(self) -> NoveltyPlan | None:
        if not (novelty := self.model.source.head.novelty):
            return None
        return NoveltyPlan(novelty, Summary(self.signal, self.model.network.input_format))

    @property
    def columns_interface(self) -> Interface:
        assert self.columns
        return Interface.of(self.columns.model.network)

    @property
    def first_columns(self) -> int:
        """How many of the first window's values its first step takes, so that its last is whole."""
        return (self.model.source.inputs - 1) % self.columns_interface.input_length + 1

    @cached_property
    def coding(self) -> ConversionPlan:
        return ConversionPlan("code", self.model.coding, ())

    @cached_property
    def sampling(self) -> ConversionPlan | None:
        if not isinstance(self.signal, Sampled):
            return None
        return ConversionPlan("sample", self.signal.sampling, ())

    @property
    def fft(self) -> FftPlan | None:
        if isinstance(self.signal, Raw | Trend):
            return None
        if isinstance(self.signal, Micro):
            return MicroFftPlan(micro.FFT, self.saves_flash, self.points_in_stream)
        return FftPlan(self.signal.fft, self.saves_flash, self.points_in_stream)

    @property
    def vector_fft(self) -> helium.VectorFft | None:
        if not self.has_vectors or isinstance(self.signal, Raw | Trend | Micro):
            return None
        return helium.VectorFft(self.signal.fft)

    @property
    def vector_bands(self) -> helium.VectorBands:
        assert isinstance(self.signal, spectra.Bands)
        return helium.VectorBands(self.signal)

    @property
    def vector_copy(self) -> Builder:
        return helium.copy_bytes()

    @property
    def frame_length(self) -> int:
        """Vectors also read where the window is zero."""
        return vectors.fft.size if (vectors := self.vector_fft) else self.signal.frame

    @cached_property
    def arrays(self) -> dict[str, Array]:
        """The tables of what follows the FFT."""
        signal = self.signal
        assert not isinstance(signal, Raw | Trend)
        if isinstance(signal, spectra.Bands):
            values = {
                "corners": np.array(signal.corners[1:]),
                "shares": np.append(0, signal.shares),
                "logarithms": spectra.LOGARITHMS,
            }
        else:
            values = vars(signal.triangles) | {"bulges": filterbank.BULGES}
        if isinstance(signal, Micro):
            values["gains"] = micro.GAINS.ravel()
        if isinstance(signal, Mel):
            values |= {"offsets": signal.offsets, "excesses": mel.EXCESSES}
            values["cosines"] = signal.cosines.ravel()
        return {name: Array.of(name, each) for name, each in values.items()}

    @property
    def row_type(self) -> CType:
        is_coded = not isinstance(self.signal, Mel)
        return Interface.of(self.model.network).input_type if is_coded else INT16

    @property
    def row_length(self) -> int:
        signal = self.signal
        return signal.bands + signal.divides_by_peak if isinstance(signal, Mel) else signal.width

    @property
    def rows_a_stride(self) -> int:
        return self.signal.stride // self.signal.hop

    @property
    def counter_type(self) -> CType:
        longest = max(self.signal.window, self.signal.stride)
        return CType(16 if longest < 1 << 15 else 32, signed=False)

    @property
    def patience(self) -> int:
        return events.patience(self.signal)

    @property
    def microseconds(self) -> int | None:
        """The time between readings, unless a whole number would make a timer drift."""
        period = 1e6 / (self.signal.rate or math.inf)
        return round(period) if abs(round(period) - period) < _MOST_PERIOD_ERROR * period else None

    @property
    def is_slow(self) -> bool:
        """Whether a 32-bit count of microseconds is too short to time its readings."""
        return (self.microseconds or 0) >= 1 << 31

    @property
    def bytes(self) -> int:
        """The stream, the input that it fills, and the points of its FFT."""
        signal, codes = self.signal, Interface.of(self.model.network).input_type
        own = 4 if isinstance(signal, Raw) else 2 * self.frame_length
        return (
            signal.fft_bytes
            + signal.frames * (signal.width * codes.bytes + self.row_length * self.row_type.bytes)
            + signal.channels * own
            + 4 * signal.width * isinstance(signal, Micro)
            + _COUNTERS_BYTES
        )

    @property
    def own_bytes(self) -> int:
        return self.bytes - Interface.of(self.model.network).input_bytes

    @property
    def channel_names(self) -> tuple[str, ...]:
        return self.model.source.front.columns.features

    @property
    def typical_readings(self) -> list[int]:
        """For the examples: each channel's median."""
        excerpt = self.model.source.data.excerpt
        values = np.median(excerpt.values, axis=0) if excerpt else np.zeros(self.signal.channels)
        return list(self.signal.counted(values).tolist())
