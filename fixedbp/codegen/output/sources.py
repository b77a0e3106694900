"""Every file that a plan gives, as text."""

import zlib
from functools import cached_property
from importlib.metadata import version
from typing import Any

from fixedbp.chips import SMALL_RAM
from fixedbp.codegen.output import serial
from fixedbp.codegen.output.camera import CameraPlan
from fixedbp.codegen.output.contents import Contents, counting_of, interface_of
from fixedbp.codegen.output.input import InputPlan
from fixedbp.codegen.output.learn import LearnPlan
from fixedbp.codegen.output.objects import ObjectsPlan
from fixedbp.codegen.output.packages import FLAGS
from fixedbp.codegen.output.render import render
from fixedbp.codegen.output.samples import Example, SelfTest
from fixedbp.codegen.output.score import ScorePlan
from fixedbp.codegen.output.stream import StreamPlan
from fixedbp.codegen.output.units import UnitsPlan
from fixedbp.codegen.plan.columns import stack_of_both
from fixedbp.codegen.plan.deadline import most_instructions
from fixedbp.codegen.plan.head import HeadPlan
from fixedbp.codegen.plan.interface import Interface
from fixedbp.codegen.plan.network import Plan, check_fit
from fixedbp.frontends import pictures
from fixedbp.frontends.pictures.preparation import MAX_SIDE
from fixedbp.learning import constants
from fixedbp.models.comparison import Comparison
from fixedbp.models.evaluation import bound_statement


class Sources:
    def __init__(self, plan: Plan, name: str, options: str = "", format: str = "plain") -> None:
        """`options` are those of the emit-c command, for the header to record."""
        self.plan, self.name, model = plan, name, plan.model
        self.units, self._format, learning = UnitsPlan.of(model), format, plan.callers.learning
        self.stream = StreamPlan.of(plan)
        if self.stream:
            check_fit(
                plan.target.name,
                "RAM",
                self.stream.bytes,
                plan.target.ram,
                "for its stream",
                "train with a shorter --window or a small --max-bytes",
            )
        self._columns = self.stream.columns if self.stream else None
        self.stack = stack_of_both(plan, self._columns)
        comparison = Comparison.on_model_data(model)
        self._context: dict[str, Any] = {
            "plan": plan,
            "model": model,
            "interface": Interface.of(model.network),
            "name": name,
            "NAME": name.upper(),
            "options": options,
            "version": version("fixedbp"),
            "figures": comparison and comparison.figures(),
            "bound_statement": bound_statement(model),
            "has_prepare": plan.callers.prepare,
            "camera": CameraPlan.of(model),
            "stack": self.stack,
            "most_instructions": plan.target.architecture and most_instructions(plan),
            "flags": (plan.level, *FLAGS),
            "selftest": SelfTest.of(model),
            "examples": Example.each_of(model),
            "units": self.units,
            "head": HeadPlan(model) if model.source.classes else None,
            "objects": ObjectsPlan.of(model),
            "score": ScorePlan.of(model),
            "stream": self.stream,
            "given": InputPlan(model),
            "learn": learning and LearnPlan(plan, learning),
            "constants": constants,
            "serial": serial,
            "pictures": pictures,
            "MAX_SIDE": MAX_SIDE,
            "SMALL_RAM": SMALL_RAM,
        }

    @cached_property
    def contents(self) -> Contents:
        plan, model = self.plan, self.plan.model
        ends = [".h", ".c", "_selftest.c", "_serial.c"]
        if model.source.classes:
            ends.append("_softmax.c")
        if self._context["objects"]:
            ends.append("_objects.c")
        if plan.callers.prepare:
            ends.append("_prepare.c")
        if self.units:
            ends += ["_units.h", "_units.c", "_units_float.c"]
        if self.stream:
            ends += ["_stream.h", "_stream.c"]
        if plan.callers.learning:
            ends += ["_learn.h", "_learn.c"]
        return Contents(
            name=self.name,
            ends=ends,
            fingerprint=model.fingerprint,
            interface=interface_of(model),
            target=plan.target.name,
            optimize=plan.optimize,
            counting=counting_of(model),
            learning=plan.callers.learning,
            max_ram=plan.max_ram,
            chip=plan.target.chip.name if plan.target.chip else None,
            format=self._format,
            stack_bytes=self.stack.bytes,
        )

    def library(self) -> dict[str, str]:
        """The C sources and headers, by file name.

        Each header defines a stamp, the checksum of its own sources, and they check it.
        """
        texts = {end: self.render(f"model{end}") for end in self.contents.ends}
        parts = [end.removesuffix(".h") for end in texts if end.endswith(".h")]
        # The macros of the headers that each file needs, its own last.
        needs = {
            end: [f"{self.name}{part}_STAMP".upper() for part in parts if end.startswith(part)]
            for end in texts
        }
        stamps: dict[str, int] = {}
        for end, text in texts.items():
            if end.endswith(".c"):
                stamps[needs[end][-1]] = zlib.crc32(text.encode(), stamps.get(needs[end][-1], 0))
        for end, text in texts.items():
            if end.endswith(".c"):
                stamp = self.render("stamp", stamps=stamps, checks=needs[end], defines=None)
                texts[end] = f"{text}\n{stamp}"
            else:
                *checks, own = needs[end]
                stamp = self.render("stamp", stamps=stamps, checks=checks, defines=own)
                texts[end] = text.removesuffix("#endif\n") + f"{stamp}\n#endif\n"
        texts[".h"] += f"\n{self.contents.line}\n"
        return {self.name + end: text for end, text in texts.items()}

    def render(self, template: str, **more: Any) -> str:
        own = {"model.c": self.plan, "model_stream.c": self._columns}.get(template)
        return render(f"output/{template}", self.plan.target, own, **self._context, **more)
