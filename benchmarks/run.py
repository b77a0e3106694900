"""Measures, prints each table, and writes it into the manual. Arguments name the parts to run."""

import sys
import time
from importlib import import_module

from tables import ROOT, WORK

PARTS = [
    "dense",
    "digits",
    "learning",
    "mlperf",
    "recurrent",
    "sound",
    "untuned",
    "corners",
    "accuracy",
    "fft",
    "host",
]
"""Each is a module here, whose `tables()` gives Tables."""


def main(parts: list[str]) -> None:
    if unknown := set(parts) - set(PARTS):
        raise SystemExit(f"No part is called {unknown.pop()}; they are {', '.join(PARTS)}.")
    WORK.mkdir(exist_ok=True)
    sys.path.append(str(ROOT / "tests"))  # for its single layers and their harness
    for part in parts or PARTS:
        started = time.perf_counter()
        for table in import_module(part).tables():
            print(f"\n{table.name}, in {table.publish()}\n\n{table}", flush=True)
        print(f"\n{part} took {time.perf_counter() - started:.0f} s", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
