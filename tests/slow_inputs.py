"""A search for the inputs on which a kernel is slowest, by hill climbing."""

import numpy as np

from fixedbp.checking.worst_case import Time, call_of, input_range


def slowest(machine, run, steps):
    """The most instructions and the most cycles that any input tried takes."""
    rng, kernel, times = np.random.default_rng(0), run.kernel, []
    operands = kernel.spec.operands

    def time(inputs):
        cost = machine.measure(call_of(kernel, inputs), kernel.function)[1]
        times.append((sum(cost.instructions), sum(cost.cycles)))
        return times[-1]

    starts = [
        [_changed(rng, np.zeros(x.length, int), x, share=1) for x in operands] for _ in range(steps)
    ]
    starts.append([np.full(x.length, input_range(x)[1]) for x in operands])
    if not any(x.packed for x in operands):
        starts += zip(*run.trial.inputs, strict=True)
    record, best = max(((time(each), each) for each in starts), key=lambda pair: pair[0])
    for _ in range(steps):
        share = 0.5 ** rng.integers(1, 8)
        tried = [_changed(rng, *each, share) for each in zip(best, operands, strict=True)]
        if (found := time(tried)) >= record:
            record, best = found, tried
    return Time(*np.max(times, axis=0).tolist())


def _changed(rng, values, operand, share):
    """Some values, here and there or side by side, become one or two levels, or rise."""
    (low, high), size = input_range(operand), operand.length
    near = np.clip(operand.zero + rng.integers(-2, 3), low, high)
    levels = rng.choice([low, high, near, *rng.integers(low, high, 3, endpoint=True)], 2)
    anything = rng.integers(low, high, size, endpoint=True)
    kinds = np.full(size, levels[0]), rng.choice(levels, size), anything, np.sort(anything)
    places = (
        rng.random(size) if rng.integers(2) else np.roll(np.arange(size) / size, rng.integers(size))
    )
    return np.where(places < share, kinds[rng.integers(4)], values)
