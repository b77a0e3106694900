"""Each layer's share of the error, of the time and of the RAM."""

from typing import Any

import numpy as np

from fixedbp.codegen.plan.network import Plan
from fixedbp.graph.recurrence import Calls
from fixedbp.graph.tensor import split
from fixedbp.models.comparison import Comparison
from fixedbp.models.evaluation import affordable
from fixedbp.numeric.arithmetic import Floats, Mask

_FEWEST_SAMPLES = 4
_MOST_SAMPLES = 1000


def of_error(comparison: Comparison) -> list[float]:
    """The input's first. One layer after another turns fixed, and moves the outputs so far."""
    model, source = comparison.model, comparison.model.source
    nodes = source.network.nodes
    count = np.clip(8 * affordable(source.network) // len(nodes), _FEWEST_SAMPLES, _MOST_SAMPLES)
    weights = source.head.scaling.unit / (comparison.spreads if source.head.keeps_values else 1)

    def outputs(known: list[Floats], resets: Mask | None) -> Floats:
        return source.network.result(known, calls=Calls(resets)) * weights

    squares = np.zeros(len(nodes) + 1)
    for x, resets in comparison.samples.at_most(int(count)).batches(source.network.batch_size):
        real = split(source.front.scaling.to_network(x) * 1.0, source.network.input_sizes)
        before, fixed = outputs(real, resets), model.network.real_trace(model.encode(x), resets)
        for number in range(len(fixed)):
            after = outputs(fixed[: number + 1] + real[number + 1 :], resets)
            squares[number] += np.sum((after - before) ** 2)
            before = after
    return _shares(squares)


def of_time(plan: Plan, targets: list[dict[str, Any]]) -> tuple[str, list[float]]:
    """The origin of the shares, and the shares."""
    for cost in targets:
        if len(cost["layer_shares"]) == len(plan.kernels):
            origin = f"from bench on {cost['target']}, whose cycles are {cost['cycles_are']}"
            return origin, cost["layer_shares"]
    estimates = np.array([plan.cost_of(layer.number) for layer in plan.kernels])
    return f"an estimate of the {plan.target.name} C's instructions", _shares(estimates)


def of_ram(plan: Plan) -> dict[str, list[float]]:
    """The bytes in use while each layer runs, and their share of the workspace."""
    live = [plan.workspace.live_bytes(layer.number) for layer in plan.kernels]
    return {"ram_bytes": list(live), "ram_share": [n / (plan.workspace.bytes or 1) for n in live]}


def _shares(amounts: Floats) -> list[float]:
    return list(map(float, amounts / (amounts.sum() or 1)))
