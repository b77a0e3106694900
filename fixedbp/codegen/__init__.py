"""From a quantized model to C, packaged for the usual builds."""

from collections.abc import Iterator
from pathlib import Path

from fixedbp.chips import chip_named
from fixedbp.codegen.output import folder
from fixedbp.codegen.output.chip import check_room, check_target, fit_notes, plan_for_chip
from fixedbp.codegen.output.earlier import Earlier, check_no_other_model_has
from fixedbp.codegen.output.folder import Emitted
from fixedbp.codegen.output.names import check_name
from fixedbp.codegen.output.packages import PACKAGES
from fixedbp.codegen.output.sources import Sources
from fixedbp.codegen.plan.choosing import make_plan
from fixedbp.codegen.plan.network import Optimize, Plan, check_fit
from fixedbp.codegen.plan.stack import has_prepare
from fixedbp.codegen.targets import target_named
from fixedbp.errors import DoesNotFitError, InputError
from fixedbp.files import PathLike
from fixedbp.importers.loading import load_quantized
from fixedbp.learning.options import Learning
from fixedbp.models.camera import Camera
from fixedbp.models.model import QuantizedModel

_SKETCH_BYTES = 6000  # an allowance for the code of the example, the conversions and Serial
_SKETCH_RAM = 350  # and for Serial's buffers, the classes' names and the stack


def emit_c(
    model: QuantizedModel | PathLike | bytes,
    out: PathLike,
    *,
    name: str = "model",
    target: str | None = None,
    chip: str | None = None,
    prepare: bool = True,
    optimize: Optimize = "speed",
    max_ram: int | None = None,
    max_flash: int | None = None,
    format: str = "plain",
    learn: Learning | None = None,
    force: bool = False,
) -> Emitted:
    """Write the model as C into the folder `out`.

    The target is `portable` unless given; for an Arduino library, the smallest AVR that fits.
    `chip` names the target too, and gives up speed to fit it.
    Without `prepare`, `model_prepare` is left out.
    `max_ram` limits the bytes of the workspace and the stack, in every function.
    `max_flash` limits what model.c links, and is room that may be spent on speed.
    `force` replaces files that fixedbp did not write, and lets the folder's decimals change.
    """
    check_name(name)
    if format not in PACKAGES:
        raise InputError(f"--format is one of {', '.join(PACKAGES)}, not {format!r}")
    defaults = ("atmega328p", "atmega2560", "portable") if format == "arduino" else ("portable",)
    model, package = load_quantized(model), PACKAGES[format]

    def options(where: str) -> str:
        limit = f" --max-ram {max_ram}" if max_ram else ""
        limit += f" --max-flash {max_flash}" if max_flash else ""
        where += " --no-prepare" * (not prepare)
        return f"--name {name} {where} --optimize {optimize} --format {format}{limit}"

    def sources_for(target: str, *others: str) -> Sources:
        try:
            core = target_named(target).within_stack(package.stack)
            plan = make_plan(
                model, core, optimize, max_ram, max_flash=max_flash, prepare=prepare, learn=learn
            )
            made = Sources(plan, name, options(f"--target {target}"), format)
            if others and made.units:  # the sketch converts its readings
                needed = made.plan.constant_bytes + made.units.constant_bytes + _SKETCH_BYTES
                check_fit(target, "flash", needed, made.plan.target.flash, "in a sketch")
            if others and made.stream:
                needed = made.stream.bytes + made.plan.workspace.bytes + _SKETCH_RAM
                check_fit(target, "RAM", needed, made.plan.target.ram, "in a sketch")
            return made
        except DoesNotFitError:
            if not others:
                raise
            return sources_for(*others)

    if chip:
        found = chip_named(chip)
        check_target(found, *filter(None, [target]))
        plan = plan_for_chip(
            model, found, optimize, max_ram, learn, prepare, package.stack, max_flash
        )
        check_room(plan, found)
        sources = Sources(plan, name, options(f"--chip {found.name}"), format)
    else:
        sources = sources_for(target) if target else sources_for(*defaults)
    library = sources.library()
    others = package.files | (package.streaming if sources.stream else {})
    if sources.stream and sources.stream.listener and sources.stream.signal.is_sound:
        others |= package.sound
    home = Path(out) / package.home
    if not force:
        check_no_other_model_has(home, sources.contents)
    earlier = Earlier.find(home, name, force)
    may_change = {"inputs", "outputs"} if force else set(model.decimals.asked_for)
    notes = earlier.changed_decimals(home, sources.contents, may_change)
    listed = {
        "sources": [file for file in library if file.endswith(".c")],
        "headers": [file for file in library if file.endswith(".h")],
    }
    emitted = folder.update(
        {home / file: text for file, text in library.items()},
        {
            Path(out) / file.format(name=name): sources.render(f"packages/{template}", **listed)
            for file, template in others.items()
        },
        [home / file for file in earlier.files if file not in library],
        force,
    )
    emitted.target = sources.plan.target.name
    emitted.notes += notes + fit_notes(sources.plan, optimize)
    emitted.notes += _stack_notes(sources.plan, prepare)
    return emitted


def _stack_notes(plan: Plan, prepare: bool) -> Iterator[str]:
    if prepare and (camera := Camera.wanted_by(plan.model)) and camera.obstacle:
        yield f"Left out model_prepare_frame, as {camera.obstacle}."
    if prepare and has_prepare(plan.model) and not plan.callers.prepare:
        yield (
            f"Left out model_prepare: its stack of {plan.callers.prepare_bytes:,} bytes does not "
            f"fit --max-ram {plan.max_ram}."
        )
    if plan.stack.bytes > plan.target.stack * 3 // 4:
        yield (
            f"A call may take {plan.stack.bytes:,} bytes of stack, and an SDK may give a thread "
            f"only {plan.target.stack:,}: make sure that the calling thread has more."
        )
