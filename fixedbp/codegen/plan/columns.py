"""The plan of the network that a listener runs on each window's new columns."""

import math
from dataclasses import replace

from fixedbp.codegen.plan.choosing import make_plan
from fixedbp.codegen.plan.interface import Interface
from fixedbp.codegen.plan.network import Plan
from fixedbp.codegen.plan.stack import StackPlan
from fixedbp.errors import DoesNotFitError
from fixedbp.frontends.signals import Mel
from fixedbp.graph.columns import by_columns
from fixedbp.models.samples import KeptData

_LEAST_GAIN = 3
"""It has its own constants, which a firmware that also calls model_classify then holds twice."""


def columns_plan(whole: Plan) -> Plan | None:
    """None where it would gain little, or would not keep within the limits of `whole`."""
    model, source, signal = whole.model, whole.model.source, whole.model.source.front.signal
    # The features of Mel depend on the whole window.
    if not signal or isinstance(signal, Mel) or signal.is_transposed or whole.callers.learning:
        return None
    is_plain = source.classes and model.decision.of_accumulators and not model.prequantized
    if not is_plain or whole.optimize == "size" or whole.target.tuning.is_avr:
        return None
    if model.network.shapes[0].width != signal.frames:
        return None
    network = by_columns(model.network, signal.stride // signal.hop)
    if not network or _LEAST_GAIN * network.multiplies > model.network.multiplies:
        return None
    if Interface.of(network).accumulator_type != Interface.of(model.network).accumulator_type:
        return None
    stepping = replace(model, network=network, source=replace(source, data=KeptData()))
    limits = whole.optimize, whole.max_ram, whole.room
    try:
        plan = make_plan(stepping, whole.target, *limits, max_flash=whole.max_flash)
    except DoesNotFitError:
        return None
    plan = plan.with_kernel(replace(plan.last, spec=replace(plan.last.spec, has_interface=False)))
    fits = stack_of_both(whole, plan).ram_bytes <= (whole.max_ram or math.inf)
    return plan if fits and plan.optimize != "size" else None


def stack_of_both(whole: Plan, columns: Plan | None) -> StackPlan:
    """The listener owns the workspace of the columns, so only their layers count."""
    deepest = max(plan.stack.layer_bytes for plan in (whole, columns) if plan)
    return replace(whole.stack, layer_bytes=deepest)
