"""From --chip to what is asked of the layers."""

from dataclasses import replace

from fixedbp.chips import Chip
from fixedbp.datasets import Part
from fixedbp.frontends.front_end import FrontEnd
from fixedbp.quantization.budgets import budget, budget_beside
from fixedbp.training.design import Design
from fixedbp.training.framing import Frame
from fixedbp.training.windows import SMALL_BUDGET


def for_chip(
    design: Design, chip: Chip, part: Part, front: FrontEnd | None, frame: Frame | None
) -> Design:
    """`front` is that of an --init model. With none, pictures count as characters, unless
    `frame` says otherwise. A small RAM holds neither long windows nor convolutions of pictures."""
    if front:
        room = budget_beside(chip, front)
    elif part.is_recordings:
        room = budget(chip, recordings=True)
        # Convolutions that fit more flash would not fit the RAM, but the tables of gates need none.
        room = min(room, SMALL_BUDGET) if chip.has_small_ram and not design.is_recurrent else room
        design = replace(design, has_small_ram=chip.has_small_ram)
    elif part.is_pictures:
        room = budget(chip, characters=frame != "whole", frames=frame == "whole")
        design = replace(design, net=design.net or "dense") if chip.has_small_ram else design
    else:
        room = budget(chip, readings=part.x[0].size if part.x.ndim == 2 else 0)
    limit = min(room, design.max_bytes or room)
    return replace(design, max_bytes=limit, is_ceiling=design.max_bytes is None)
