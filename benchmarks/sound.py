"""The front ends for sound, and a wake word from its samples to its event."""

from collections.abc import Iterator

import networks
import numpy as np
import soundfile
from quoted import CORES, MICROFRONTEND, RECURRENT
from tables import REAL_DATA, WORK, Table, figures, measure

import fixedbp
from fixedbp.checking.stream_cost import StreamCost

RATE = 16_000


def streams(model: fixedbp.QuantizedModel) -> dict[str, StreamCost]:
    return {core: cost.stream for core, cost in measure(model, CORES).items() if cost.stream}


def trained() -> fixedbp.QuantizedModel:
    """Any model of sound has `train`'s front end, so this one tells two levels of noise apart."""
    for size in (300, 3000):
        (folder := WORK / "noises" / str(size)).mkdir(parents=True, exist_ok=True)
        for seed in range(5):
            noise = np.random.default_rng(seed).normal(0, size, 2 * RATE)
            soundfile.write(folder / f"{seed}.wav", noise.astype(np.int16), RATE)
    return fixedbp.quantize(fixedbp.train(WORK / "noises", net="dense", epochs=5), bits=8)


def tables() -> Iterator[Table]:
    if not (networks.are_there() and REAL_DATA):
        return
    models = {
        "Log mel": trained(),
        "`micro`, every 10 ms": fixedbp.quantize(REAL_DATA / "recurrent/okay_nabu/okay_nabu.json"),
        "`kws`": fixedbp.quantize(REAL_DATA / "cnn/kws/model_int8.tflite", features="kws"),
    }
    costs = {name: streams(model) for name, model in models.items()}
    rows: list[list[str | float | None]] = []
    for name, model in models.items():
        signal = model.source.front.signal
        assert signal
        rows.append([name, *(costs[name][core].instructions / signal.stride for core in CORES)])
    yield Table("sound", ["", *CORES], rows)

    own = costs["`micro`, every 10 ms"]
    theirs = np.add(RECURRENT["okay_nabu/okay_nabu"], 3 * np.array(MICROFRONTEND)).tolist()
    ours = figures(own, CORES, "instructions_with_network")
    ratios = [f"{100 * peer // count / 100:.2f}" for peer, count in zip(theirs, ours, strict=False)]
    memory = own["cortex-m4"].flash_bytes_with_network, own["cortex-m4"].ram_bytes_with_network
    rows = [
        ["Microfrontend and CMSIS-NN", *theirs, None, "", ""],
        ["`model_listen`", *ours, *memory],
        ["Times fewer", *ratios, None, "", ""],
    ]
    yield Table("wake-word", ["", *CORES, "Flash, M4", "RAM, M4"], rows)
