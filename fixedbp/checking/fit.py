"""Whether all that a firmware needs of a model fits a chip."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from fixedbp.checking.calls import Function
from fixedbp.checking.extras import Extra
from fixedbp.checking.firmware import Firmware
from fixedbp.checking.meter import Meter
from fixedbp.checking.stream_cost import StreamCost, stream_entries
from fixedbp.chips import Chip
from fixedbp.codegen.plan.interface import Interface
from fixedbp.models.model import QuantizedModel

if TYPE_CHECKING:
    from fixedbp.checking.emulators.image import Image

PREPARE = "model_prepare"


@dataclass(frozen=True)
class Use:
    """The use of one memory, in bytes."""

    parts: dict[str, int]
    needed: int
    available: int

    @classmethod
    def of(cls, parts: dict[str, int], available: int) -> Self:
        return cls({name: n for name, n in parts.items() if n}, sum(parts.values()), available)

    @property
    def left(self) -> int:
        return self.available - self.needed

    def describe(self, memory: str) -> str:
        verdict = f"{self.left:,} to spare" if self.left >= 0 else f"{-self.left:,} too many"
        parts = ", ".join(f"{name} {size:,}" for name, size in self.parts.items())
        return f"{memory}: {self.needed:,} of {self.available:,} bytes, {verdict} ({parts})"


@dataclass(frozen=True)
class ChipFit:
    chip: str
    flash: Use
    ram: dict[str, Use]
    """While each part runs."""

    @property
    def uses(self) -> dict[str, Use]:
        return {"flash": self.flash} | {f"RAM for {part}": use for part, use in self.ram.items()}

    @property
    def problem(self) -> str | None:
        if not (over := [use.describe(name) for name, use in self.uses.items() if use.left < 0]):
            return None
        advice = f"quantize or train with --chip {self.chip}, or use smaller layers"
        left = [use.left for part, use in self.ram.items() if part != PREPARE]
        if min(self.flash.left + self.flash.parts.get(PREPARE, 0), *left) >= 0:
            skip = "give --no-prepare if your firmware makes its own inputs"
            # No smaller network shrinks the RAM of the preparation.
            advice = f"{skip}, or {advice}" if self.flash.left < 0 else skip
        return (
            "\n  ".join([f"The model does not fit the {self.chip}.", *over])
            + f"\nTo mend it, {advice}."
        )


@dataclass(frozen=True)
class Fitter:
    """Judges the fit from what `bench` measured of each part, and by linking them together."""

    meter: Meter
    firmware: Firmware
    model: QuantizedModel
    network: "Image"
    stack_bytes: int
    extras: dict[str, Extra]
    stream: StreamCost | None

    def fit(self, chip: Chip) -> ChipFit:
        image, entries = self.network, [Function(name) for name in self._network_entries()]
        flash = {
            "the network's constants": image.constant_bytes,
            "its code": image.flash_bytes - image.constant_bytes,
        }
        ends = [".c"]
        for part, (end, functions) in self._parts().items():
            ends, entries = [*ends, end], [*entries, *map(Function, functions)]
            image = self.meter.start(self.firmware.files(*dict.fromkeys(ends)), entries).image
            flash[part] = image.flash_bytes - sum(flash.values())
        copied = chip.copied_to_ram(image.flash_bytes - image.constant_bytes, image.constant_bytes)
        ram = {part: Use.of(copied | each, chip.ram) for part, each in self._ram().items()}
        return ChipFit(chip.name, Use.of(flash, chip.flash), ram)

    def _network_entries(self) -> list[str]:
        return [Interface.of(self.model.network).run, "reset", "sums", "classify"]

    def _parts(self) -> dict[str, tuple[str, list[str]]]:
        """Each one's file, and its functions that a firmware calls."""
        source, parts = self.model.source, {}
        if source.head.anomaly:
            parts["model_score"] = ".c", ["score"]
        if source.head.kind == "scores":
            parts["model_labels"] = ".c", ["labels"]
        if preparing := [name for name in self.extras if name.startswith("prepare")]:
            parts[PREPARE] = "_prepare.c", preparing
        if conversions := self._conversions():
            parts["units"] = "_units.c", conversions
        if self.stream:
            parts["stream"] = "_stream.c", stream_entries(self.model)
        if "learn" in self.extras:
            uses = "init", "classify" if source.classes else "run", "save", "restore"
            parts["learning"] = "_learn.c", ["learn", *(f"learner_{use}" for use in uses)]
        return parts

    def _conversions(self) -> list[str]:
        """A classifier's answer needs none, and nor does a score."""
        source = self.model.source
        is_answered = (source.classes and source.head.task) or source.head.anomaly
        needed = ("encode",) if is_answered else ("encode", "decode")
        return [name for name in self.extras if name.startswith(needed)]

    def _ram(self) -> dict[str, dict[str, int]]:
        """What is in RAM while each function runs. Only the stream may interrupt another."""
        ends, static = Interface.of(self.model.network), self.network.static_ram_bytes
        arrays = ends.input_bytes + ends.output_bytes
        always = {"input and output": arrays, "state": ends.state_bytes, "workspace": static}
        if learning := self.extras.get("learn"):
            always["learner"] = learning.kept_bytes
        if self.stream:
            always["stream"] = (
                self.stream.ram_bytes_with_network - static - self.stack_bytes - ends.input_bytes
            ) - ends.state_bytes
        held = {"the network": always | {"stack": self.stack_bytes}}
        for name in ("prepare", "prepare_frame", *self._conversions(), "score", "learn"):
            if extra := self.extras.get(name):
                stack = {"stack": extra.ram_bytes - extra.kept_bytes - static * (name == "score")}
                arguments = {
                    "a 28x28 picture" if name == "prepare" else "values": extra.given_bytes
                }
                held[f"model_{name.removesuffix('_frame')}"] = always | stack | arguments
        return held
