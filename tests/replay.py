"""Hashes the linked machine code of a fixed set of models, to show what a change does to it.

python tests/replay.py record FILE [TARGET...]      before the change
python tests/replay.py compare FILE [TARGET...]     after it: each build whose code differs
"""

import hashlib
import json
import sys
import tempfile
from dataclasses import replace
from functools import cache, partial
from itertools import product
from pathlib import Path

from graphs import Graph, gestures
from int8_graphs import int8_model
from support import STRICT, emulated, toolchain, with_flags
from wired_graphs import quantized, recurrent_model, wired_model

from fixedbp.checking import cases
from fixedbp.checking.firmware import Firmware
from fixedbp.codegen.output.sources import Sources
from fixedbp.codegen.plan.choosing import make_plan
from fixedbp.codegen.targets import TUNED
from fixedbp.errors import DoesNotFitError
from fixedbp.graph import Add, Concat, Pool, Transpose, Window

GOALS = ("speed", "size", "least RAM")


def _picture(activation="relu"):
    graph = Graph((12, 10, 3))
    graph.weighted(12, activation, Window.same(graph.shape, (3, 3), (2, 1)))
    graph.weighted(12, "relu", Window.same(graph.shape, (3, 3)), groups=12)
    graph.weighted(24, "relu").weighted(24, activation, Window.same(graph.shape, (3, 3)))
    graph.then(Add(graph.shape, factors=(1.0, 1.0)), "relu", 3)
    graph.then(Pool.largest(graph.shape, Window((2, 2), (2, 2))))
    return graph.then(Pool.mean(graph.shape, Window(graph.shape[:2]))).dense(5)


def _branches():
    graph = Graph((5, 7, 4))
    graph.weighted(6, "tanh", Window.same(graph.shape, (3, 3)), groups=2)
    graph.then(Concat((graph.shape, graph.shapes[0]), factors=(1.0, 1.0)), "none", 0)
    graph.weighted(20, "leaky_relu", Window.same(graph.shape, (5, 5)), groups=10)
    graph.then(Add(graph.shape, factors=(1.0,)), "tanh")
    graph.then(Pool.mean(graph.shape, Window.same(graph.shape, (3, 3), (2, 2))))
    return graph.then(Transpose(tuple(graph.shape), (2, 0, 1), factors=(1.0,)))


def _wide():
    graph = Graph((12, 12, 16))
    graph.weighted(16, "relu", Window.same(graph.shape, (3, 3))).weighted(16, "relu")
    return graph.weighted(32, "relu", Window((1, 1), (2, 2))).weighted(32, "relu")


def _dense(inputs, **formats):
    graph = Graph((1, 1, 70)).dense(37, "relu").dense(37, "sigmoid").dense(6)
    return graph.quantized(inputs=inputs, **formats)


MODELS = {
    "picture": lambda: _picture().quantized(inputs="sparse"),
    "picture, int8": lambda: int8_model(_picture()),
    "picture, 4 bits": lambda: _picture("silu").quantized(bits=4),
    "branches": lambda: _branches().quantized("regression"),
    "wide": lambda: _wide().quantized(),
    "gestures": lambda: gestures().quantized(bits=2),
    "dense": lambda: _dense("signed"),
    "dense, bits": lambda: _dense("bits"),
    "dense, Q8.8": lambda: _dense("sparse", q="8.8"),
    **{f"wired {seed}": partial(quantized, wired_model, seed) for seed in (0, 3, 4, 9)},
    "recurrent": partial(quantized, recurrent_model, 0),
}


@cache
def model_named(name):
    return MODELS[name]()


def plan_of(name, target, goal):
    """On a chip with room for any of them."""
    model, core = model_named(name), replace(TUNED[target], flash=None, ram=None)
    if goal != "least RAM":
        return make_plan(model, core, goal)
    try:
        make_plan(model, core, max_ram=1)
    except DoesNotFitError as refusal:
        return make_plan(model, core, max_ram=int(str(refusal).split()[-1].rstrip(".")))


def replayed(name, target, goal):
    """It must also give the simulator's bits."""
    model, plan = model_named(name), plan_of(name, target, goal)
    core = {"portable": "rv32imc", "atmega328p": "atmega2560"}.get(target, target)
    calls = cases.network_calls(model, cases.sample_inputs(model, 1), [cases.RUN])
    with tempfile.TemporaryDirectory() as folder:
        files = Firmware.write(Sources(plan, "model"), Path(folder)).files(".c")
        tools = with_flags(toolchain(core), *STRICT)
        machine = emulated(model, tools, files, calls, plan.level, Path(folder))
    code = b"".join(data for _, data in sorted(machine.image.sections.items()))
    return {
        "hash": hashlib.sha256(code).hexdigest()[:16],
        "instructions": sum(machine.measure(calls[0])[1].instructions),
        "flash": machine.image.flash_bytes,
        "workspace": plan.workspace.bytes,
    }


def main(action, file, *targets):
    path = Path(file)
    recorded, differing = json.loads(path.read_text()) if path.exists() else {}, 0
    for name, target, goal in product(MODELS, targets or TUNED, GOALS):
        if goal == "least RAM" and name.startswith("dense"):
            continue
        key, now = f"{name}; {target}; {goal}", replayed(name, target, goal)
        if action == "record":
            recorded[key] = now
            path.write_text(json.dumps(recorded, indent=1))
        elif now["hash"] != (before := recorded[key])["hash"]:
            differing += 1
            changes = (f"{k} {now[k] / before[k] - 1:+.1%}" for k in list(now)[1:] if before[k])
            print(f"{key}: {', '.join(changes)}", flush=True)
    return differing


if __name__ == "__main__":
    sys.exit(bool(main(*sys.argv[1:])) if len(sys.argv) > 2 else __doc__)
