"""What the user asks of the formats, and the model that answers it."""

import math
from dataclasses import dataclass

from threadpoolctl import threadpool_limits

from fixedbp.errors import InputError
from fixedbp.graph import FixedNetwork
from fixedbp.graph.layer import Box
from fixedbp.models.comparison import Comparison
from fixedbp.models.decimals import choose_decimals
from fixedbp.models.model import Model, QuantizedModel
from fixedbp.numeric.formats import MAX_BITS, Format
from fixedbp.quantization.bound import error_bound
from fixedbp.quantization.calibration import Calibration, known_box
from fixedbp.quantization.default import default_network
from fixedbp.quantization.search import Search
from fixedbp.quantization.stated import quantize_to


@dataclass(frozen=True)
class Request:
    q: Format | None = None
    bits: int | None = None
    max_bytes: int | None = None
    max_error: float | None = None

    def __post_init__(self) -> None:
        if len(self._options) > 1:
            raise InputError(f"choose one of {' and '.join(self._options)}")
        if self.bits is not None and not 2 <= self.bits <= MAX_BITS:
            raise InputError(f"--bits must be from 2 to {MAX_BITS}, not {self.bits}")
        limits = self.max_bytes, self.max_error
        if any(limit is not None and not 0 < limit < math.inf for limit in limits):
            raise InputError(f"{self}: the limit must be above zero")

    @property
    def _options(self) -> list[str]:
        options = {
            "--q": self.q and str(self.q)[1:],
            "--bits": self.bits,
            "--max-bytes": self.max_bytes,
            "--max-error": self.max_error,
        }
        return [f"{name} {value}" for name, value in options.items() if value is not None]

    def __str__(self) -> str:
        return "".join(self._options)

    def answer(self, source: Model, stated: Box | None) -> tuple[QuantizedModel, list[Comparison]]:
        """The model, and how it compares with float: on its data, or on draws from its range."""
        is_known = bool(stated or known_box(source))
        if self.q and not is_known:
            stated = source.front.scaling.box_of(self.q.limits)
        calibration = Calibration.of(source, stated)
        # One thread: the number of threads could change the last bits, and so a rounding.
        with threadpool_limits(1):
            source, network = self._network(source, calibration)
            bound = error_bound(source, network, calibration.box)
        decimals = choose_decimals(source, network, calibration.box)
        model = QuantizedModel(
            source, network, str(self), calibration.box, bound, decimals, self.max_bytes
        )
        samples_kept = source.test or source.calibration
        checks = [samples_kept, *(calibration.checks(source) if is_known else [])]
        return model, [Comparison.of(model, samples) for samples in checks if samples]

    def _network(self, source: Model, calibration: Calibration) -> tuple[Model, FixedNetwork]:
        if self.q:
            return source, quantize_to(source.network, self.q, calibration.binary)
        source, builder = calibration.builder(source, prove=self.max_error is not None)
        search = Search(source, builder)
        if self.bits:
            return source, search.uniform(self.bits)
        if self.max_bytes:
            return source, search.within_bytes(self.max_bytes)
        if self.max_error:
            return source, search.within_error(
                self.max_error, lambda network: error_bound(source, network, calibration.box)
            )
        network, notes = default_network(search)
        return source.noting(*notes), network
