"""What a model of recordings costs, from its readings to its answers."""

from dataclasses import dataclass
from itertools import chain

import numpy as np

from fixedbp.checking import stream_cases
from fixedbp.checking.calls import Function, Invocation
from fixedbp.checking.firmware import Firmware
from fixedbp.checking.meter import Meter
from fixedbp.codegen.plan.interface import Interface
from fixedbp.codegen.plan.network import check_fit
from fixedbp.frontends.signals.sampled import SAMPLE
from fixedbp.models.listener import Listener
from fixedbp.models.model import QuantizedModel

_NOISE = 3000


@dataclass(frozen=True)
class StreamCost:
    instructions: int
    cycles: int
    """The cycles of pushing one stride's readings, which give one window. Sound goes in blocks."""
    instructions_one_at_a_time: int
    """By `model_stream_push`."""
    instructions_with_network: int | None
    """Of one stride's calls of `model_listen`: from readings to an event."""
    longest_push_cycles: int
    """The cycles of the push that ends a window: what an interrupt must allow for."""
    share: float | None
    """The front end's share of the core's time at the sample rate, if that is known."""
    share_with_network: float | None
    decisions_a_second: float | None
    flash_bytes_with_network: int
    ram_bytes_with_network: int
    """The stream, the input, and both stacks at once, as when an interrupt pushes."""


def stream_cost(
    meter: Meter, firmware: Firmware, model: QuantizedModel, cycles: float, ram: int
) -> StreamCost | None:
    """`cycles` and `ram` are the network's. They count where there is no listener to run it."""
    if not (signal := model.source.front.signal):
        return None
    target, excerpt = meter.toolchain.target, model.source.data.excerpt
    shape = signal.window + signal.stride, signal.channels
    # Silence would be cheaper than any real sound.
    noise = np.random.default_rng(0).normal(0, _NOISE * signal.is_sound, shape).round()
    values = np.resize(excerpt.values, shape) if excerpt else noise
    values = np.clip(values, SAMPLE.min, SAMPLE.max) if signal.is_sound else values
    ways = [
        list(stream_cases.recording_calls(model, "a recording", values)),
        list(stream_cases.block_calls(model, "blocks", values)) if signal.is_sound else [],
        list(stream_cases.listener_calls(model, "a listener", values, stream_cases.LISTEN)),
    ]
    silences = stream_cases.silence_calls(model)
    files = [*firmware.files(".c", "_stream.c"), *stream_cases.harness(model, firmware, meter.work)]
    machine = meter.start(files, [call.function for call in chain(*ways, silences)])

    def last_stride(calls: list[Invocation]) -> np.ndarray:
        """The instructions and the cycles of each of its calls."""
        timed = [call.sample == calls[-1].sample and bool(call.numbers) for call in calls]
        return np.array([cost.sum(axis=1)[timed] for cost in meter.costs(machine, calls)])

    singly, in_blocks, heard = (last_stride(calls) if calls else None for calls in ways)
    assert singly is not None
    instructions, pushing = map(int, (singly if in_blocks is None else in_blocks).sum(axis=1))
    stacks = sum(machine.paint(call)[1] for call in silences)
    ram = machine.image.static_ram_bytes + stacks + ram * (heard is None)
    busy = pushing + cycles if heard is None else int(heard[1].sum())
    check_fit(target.name, "RAM", ram, target.ram, "with its stream")

    entries = list(map(Function, stream_entries(model)))
    flash = meter.start(firmware.files(".c", "_stream.c"), entries).image.flash_bytes
    check_fit(target.name, "flash", flash, target.flash, "with its stream")

    often = signal.rate and signal.rate / signal.stride
    share, both = (often and often * each / (1e6 * target.clock_mhz) for each in (pushing, busy))
    return StreamCost(
        instructions=instructions,
        cycles=pushing,
        instructions_one_at_a_time=int(singly[0].sum()),
        instructions_with_network=None if heard is None else int(heard[0].sum()),
        longest_push_cycles=int(singly[1, -1]),
        share=share,
        share_with_network=both,
        decisions_a_second=often,
        flash_bytes_with_network=flash,
        ram_bytes_with_network=ram,
    )


def stream_entries(model: QuantizedModel) -> list[str]:
    """What a firmware calls, from readings to answers."""
    if Listener.of(model):
        return ["listener_init", "listen"]
    return ["stream_init", "stream_push", Interface.of(model.network).run]
