"""From a picture file to a network's inputs."""

from fixedbp.pictures.decode import Grey, decode, from_array
from fixedbp.pictures.preparation import BlankPictureError, Preparation

__all__ = ["BlankPictureError", "Grey", "Preparation", "decode", "from_array"]
