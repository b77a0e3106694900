"""The plan for a chip: the fastest that leaves room for the code around the network."""

from fixedbp.chips import Chip, Part
from fixedbp.codegen.output.camera import CameraPlan
from fixedbp.codegen.output.stream import StreamPlan
from fixedbp.codegen.output.units import UnitsPlan
from fixedbp.codegen.plan.choosing import make_plan
from fixedbp.codegen.plan.interface import Interface
from fixedbp.codegen.plan.network import Optimize, Plan, Room, check_fit
from fixedbp.codegen.plan.stack import reads_characters
from fixedbp.codegen.targets import target_of
from fixedbp.errors import InputError
from fixedbp.learning.options import Learning
from fixedbp.learning.spec import LearnerSpec
from fixedbp.models.model import QuantizedModel


def check_target(chip: Chip, *targets: str) -> None:
    if other := next((name for name in targets if name != chip.target), None):
        raise InputError(f"--chip {chip.name} has the target {chip.target}, not {other}")


def plan_for_chip(
    model: QuantizedModel,
    chip: Chip,
    optimize: Optimize,
    max_ram: int | None,
    learn: Learning | None,
    prepare: bool,
    stack: int | None = None,
    max_flash: int | None = None,
) -> Plan:
    """It goes by estimates, so that it needs no compiler. If nothing fits, it is the smallest."""

    def planned(optimize: Optimize) -> Plan:
        room = _room(model, chip, optimize, learn, prepare)
        target = target_of(chip).within_stack(stack)
        asked = model, target, optimize, max_ram, room
        return make_plan(*asked, max_flash=max_flash, prepare=prepare, learn=learn)

    plan = planned(optimize)
    if optimize == "size" or not any(plan.past_room):
        return plan
    smallest = planned("size")
    # Stacks are estimated too roughly to choose between two plans that both lack RAM.
    is_better = not any(smallest.past_room) or smallest.past_room[1] < plan.past_room[1]
    return smallest if is_better else plan


def check_room(plan: Plan, chip: Chip) -> None:
    """Refuse what no compiler could make fit."""
    constants = plan.constant_bytes
    check_fit(chip.name, "flash", constants, chip.flash, "for its constants alone")
    check_fit(chip.name, "RAM", plan.buffer_bytes, chip.ram, "for its buffers alone")
    if chip.constants_in_ram:
        needed = constants + plan.buffer_bytes
        check_fit(chip.name, "RAM", needed, chip.ram, "for its constants and buffers")


def smaller_note(chip: str | None, prepare: bool, max_flash: int | None) -> str:
    limits = filter(None, [chip and f"the {chip}", max_flash and f"--max-flash {max_flash}"])
    hint = " With --no-prepare, the network would have more room." * bool(chip and prepare)
    return (
        f"Took --optimize size, to fit {' and '.join(map(str, limits))}: build it with -Os.{hint}"
    )


def fit_notes(plan: Plan, asked: Optimize) -> list[str]:
    chip, notes = plan.target.chip, []
    if plan.optimize != asked:
        notes.append(
            smaller_note(chip.name if chip else None, plan.callers.prepare, plan.max_flash)
        )
    if chip and any(plan.past_room):
        notes.append(f"It may not fit: `fixedbp bench --chip {chip.name}` measures it.")
    return notes


def _room(
    model: QuantizedModel, chip: Chip, optimize: Optimize, learn: Learning | None, prepare: bool
) -> Room:
    parts: list[Part] = ["prepare"] if prepare and reads_characters(model) else []
    flash, ram = chip.planned_flash, chip.ram * 7 // 8 - Interface.of(model.network).array_bytes
    if prepare and (camera := CameraPlan.of(model)):
        parts.append("frame" if optimize == "size" else "fast frame")
        flash -= camera.constant_bytes
    if units := UnitsPlan.of(model):
        parts.append("units")
        flash -= units.constant_bytes
    if signal := model.source.front.signal:
        parts.append("stream")
        ram -= StreamPlan(model, signal, saves_flash=False).own_bytes
    if learn:
        parts.append("learning")
        learner = LearnerSpec.of(model, learn).ram_bytes
        flash, ram = flash - learner, ram - learner
    flash -= chip.code_bytes(*parts, for_speed=optimize != "size")
    return Room(flash, ram, chip.most_constants)
