"""The bytes that a chip leaves for a network's constants, beside its front end."""

from fixedbp.chips import Chip
from fixedbp.errors import DoesNotFitError
from fixedbp.frontends.front_end import FrontEnd
from fixedbp.models.model import QuantizedModel

_LEVEL_TABLE_BYTES = 3 * 256
_BYTES_A_READING = 12  # in the tables of its units


def budget(
    chip: Chip,
    *,
    characters: bool = False,
    frames: bool = False,
    recordings: bool = False,
    readings: int = 0,
) -> int:
    code = chip.code_bytes("network", "prepare" if characters else "frame" if frames else "units")
    code += _LEVEL_TABLE_BYTES * frames
    code += chip.code_bytes("stream") * recordings + _BYTES_A_READING * readings
    if code >= chip.planned_flash:
        raise DoesNotFitError(
            f"The {chip.name} has no room for a network: the code and tables around it would take "
            f"about {code:,} of its {chip.flash:,} bytes of flash."
        )
    return min(chip.planned_flash - code, chip.most_constants)


def budget_beside(chip: Chip, front: FrontEnd) -> int:
    has_column_scales = not (front.preparation or front.signal) and len(front.shape) == 1
    return budget(
        chip,
        characters=bool(front.preparation and front.preparation.kind == "default"),
        frames=bool(front.preparation and front.preparation.keeps_levels),
        recordings=bool(front.signal),
        readings=front.shape[0] * (has_column_scales and not front.scaling.is_identity),
    )


def past_budget(model: QuantizedModel, chip: Chip, limit: int) -> str:
    """A note on a model whose format the user chose. One that cannot fit is refused."""
    taken = f"The constants take {model.constant_bytes:,} bytes, and the {chip.name}"
    if model.constant_bytes > chip.most_constants:
        raise DoesNotFitError(
            f"{taken} has room for {limit:,}: leave out {model.options.split()[0]}, and --chip "
            "chooses formats that fit."
        )
    return (
        f"{taken} may have room for only {limit:,}: `fixedbp bench --chip {chip.name}` measures it."
    )
