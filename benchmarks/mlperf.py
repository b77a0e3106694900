"""MLPerf Tiny's three networks beside CMSIS-NN."""

from collections.abc import Iterator

import networks
from quoted import CORES, MLPERF, mean_and_worst
from tables import Table, figures, measure

from fixedbp import QuantizedModel
from fixedbp.checking.bench import TargetCost
from fixedbp.codegen.plan.interface import Interface

M4 = "cortex-m4"
SPENDING, SKIPPING = ["cortex-m0plus", M4, "rv32imc"], ["cortex-m0plus", "rv32imc"]
"""The cores whose convolutions can spend flash on speed, and those where they skip zeros."""
KINDS = {"`--bits 8`": "float", "int8 file": "int8"}
ROOM, MORE_ROOM = 300_000, {"resnet8": 520_000}
"""For `--max-flash`. More gives the other networks nothing."""


def tables() -> Iterator[Table]:
    if not networks.are_there():
        return
    counts, headline, options, memory, cycles = [], [], [], [], []
    for name, theirs in MLPERF.items():
        counts.append([f"`{name}`, CMSIS-NN", *theirs.instructions])
        memory.append([f"`{name}`, CMSIS-NN", theirs.flash_bytes, "", theirs.ram_bytes, "", ""])
        for build, kind in KINDS.items():
            model, title = networks.quantized(name, kind), f"`{name}`, {build}"
            costs, clang = measure(model, CORES), measure(model, CORES, compiler="clang")
            counts.append([title, *figures(costs, CORES, "instructions")])
            counts.append([f"{title}, worst", *figures(costs, CORES, "worst_instructions")])
            counts.append([f"{title}, clang", *figures(clang, CORES, "instructions")])
            headline.append([title, *mean_and_worst(costs, theirs.instructions)])

            roomy = measure(model, SPENDING, max_flash=ROOM)
            steady = measure(model, SKIPPING, max_flash=ROOM, optimize="worst-case")
            peers = theirs.instructions[: len(SPENDING)]
            worst = mean_and_worst(roomy | steady, peers)
            shown = (each for core, each in zip(SPENDING, worst, strict=True) if core in SKIPPING)
            options.append([title, *mean_and_worst(roomy, peers), *shown])

            own, half = costs[M4], theirs.ram_bytes // 2
            faster = {f"--max-flash {ROOM}": roomy[M4]}
            if limit := MORE_ROOM.get(name):
                faster[f"--max-flash {limit}"] = measure(model, [M4], max_flash=limit)[M4]
            smaller = {
                f"--max-ram {half}": measure(model, [M4], max_ram=half)[M4],
                "--optimize size": measure(model, [M4], optimize="size")[M4],
            }
            memory.append([title, *_bytes(own, model), "", ""])
            for option, cost in (smaller | faster).items():
                more = f"{cost.instructions / own.instructions - 1:+.1%}"
                row = *_bytes(cost, model), cost.instructions, more
                memory.append([f"{title}, `{option}`", *row])
            timed = {title: own} | {f"{title}, `{key}`": cost for key, cost in faster.items()}
            cycles += (
                [key, _millions(cost.cycles), _millions(cost.worst_cycles), theirs.st_cycles]
                for key, cost in timed.items()
            )
    yield Table("mlperf-instructions", ["", *CORES], counts)
    headings = ["", *SPENDING, *(f"{core}, `worst-case`" for core in SKIPPING)]
    yield Table("mlperf-options", headings, options)
    headings = ["", "Flash", "RAM", "With the input", "Instructions", "Against no option"]
    yield Table("mlperf-memory", headings, memory)
    yield Table("mlperf-cycles", ["Millions", "Modelled", "Worst", "ST's, on a chip"], cycles)
    yield Table("mlperf-headline", ["MLPerf Tiny, against CMSIS-NN", *CORES.values()], headline)


def _bytes(cost: TargetCost, model: QuantizedModel) -> tuple[int, int, int]:
    given = Interface.of(model.network)
    with_input = cost.ram_bytes + given.input_length * given.input_type.bytes
    return cost.flash_bytes, cost.ram_bytes, with_input


def _millions(cycles: float) -> str:
    return f"{cycles / 1e6:.2f}"
