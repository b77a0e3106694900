"""From --net, --hidden and --max-bytes to the network that training starts from."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib.util import find_spec

import numpy as np

from fixedbp import preprocessing
from fixedbp.datasets import Part
from fixedbp.errors import CheckError, InputError
from fixedbp.frontends.front_end import FrontEnd
from fixedbp.frontends.signals import Raw
from fixedbp.graph import Network
from fixedbp.models.head import Head
from fixedbp.models.model import History, Model
from fixedbp.models.samples import KeptData
from fixedbp.numeric.activations import Activation
from fixedbp.quantization.pruning import Pruner
from fixedbp.training import default_layers
from fixedbp.training.blueprint import Blueprint, LayerDesign, with_random_weights
from fixedbp.training.budget import Attempt, Bits, check_recurrent, scale_within
from fixedbp.training.goal import Goal
from fixedbp.training.recipes import RECIPES
from fixedbp.training.recurrent import GATES, Chain, assembled
from fixedbp.training.windows import SMALL_BUDGET

_WITHOUT_PYTORCH = (
    "Took --net dense, as PyTorch is not installed. Convolutions are smaller and mostly better: "
    'in fixedbp\'s source folder, run pip install ".[train]"'
)
_NARROWEST = 0.01
_PROBES = 256


@dataclass(frozen=True)
class Start:
    model: Model
    needs_pytorch: bool = False
    bits: Bits = field(default_factory=dict)
    """What training is to round the weights to."""
    is_trained: bool = False
    teacher: Network | None = None
    """The network that this is to be a smaller form of."""
    notes: tuple[str, ...] = ()
    chain: Chain = ()
    """The layers of the model's network, if some are recurrent."""


@dataclass(frozen=True)
class Design:
    """What the user asks of the layers."""

    recipe: str
    net: str | None
    hidden: Sequence[int] | None
    activation: str | None
    max_bytes: int | None
    is_ceiling: bool = False
    """Whether `max_bytes` is only a chip's room, and so no reason to grow past the usual size."""
    has_small_ram: bool = False

    def __post_init__(self) -> None:
        if self.recipe not in RECIPES:
            raise InputError(f"the recipe {self.recipe!r} is not one of {', '.join(RECIPES)}")
        if self.max_bytes is not None and self.max_bytes <= 0:
            raise InputError(f"--max-bytes {self.max_bytes}: the limit must be above zero")
        if self.net in (None, "dense"):
            return
        if self.net != "cnn":
            Blueprint.parse(self.net)
        if self.hidden is not None or self.recipe != "default":
            raise InputError(f"--hidden and --recipe are for --net dense, not --net {self.net}")

    @property
    def is_recurrent(self) -> bool:
        return any(kind in (self.net or "").lower() for kind in GATES)

    @property
    def needs_small_windows(self) -> bool:
        return self.has_small_ram or (self.max_bytes or math.inf) <= SMALL_BUDGET

    def convolves(self, has_shape: bool, are_recordings: bool = False) -> bool:
        """Whether the layers are other than the dense recipes'."""
        if self.net:
            return self.net != "dense"
        return self._prefers_convolutions(has_shape, are_recordings) and bool(find_spec("torch"))

    def checked(self, model: Model) -> Model:
        """An --init model, without the data and the history that it had."""
        network = model.network
        if not network.is_plain or network.wiring.scans:
            raise InputError(
                "--init cannot continue a model with several inputs or outputs, with state or "
                "with recurrent layers: train it further in its own framework, or anew with --net"
            )
        is_same = self.hidden is None or list(self.hidden) == network.sizes[1:-1]
        if not is_same or any(
            self.activation not in (None, n.activation.name) for n in network.nodes[:-1]
        ):
            raise InputError("--hidden and --activation differ from those of the --init model")
        if self.net not in (None, "dense" if network.is_dense else "cnn"):
            raise InputError("--net differs from the layers of the --init model")
        model = model.with_head(positive=None) if model.head.threshold is None else model
        return replace(model, data=KeptData(), history=History(), source_file=None)

    def starts(self, fronts: list[FrontEnd], goal: Goal, rng: np.random.Generator) -> list[Start]:
        """One for each front end that leaves room for a network."""
        starts, failures = [], []
        for front in fronts:
            try:
                # Many a forecast is linear, and then holds beyond the levels that training saw.
                if isinstance(front.signal, Raw) and goal.task == "regression" and self.is_open:
                    starts.append(replace(self, hidden=())._new(front, goal, rng))
                starts.append(self._new(front, goal, rng))
            except CheckError as error:
                failures.append(error)
        if not starts:
            raise failures[0]
        return starts

    def _new(self, front: FrontEnd, goal: Goal, rng: np.random.Generator) -> Start:
        is_open = goal.task != "anomaly" and (front.preparation or len(front.shape) > 1)
        is_open = is_open and not (front.signal and goal.task == "regression")
        is_binary = front.preparation and front.preparation.binary
        has_shape, are_recordings = bool(is_open and not is_binary), bool(is_open and front.signal)
        goal = replace(goal, outputs=goal.outputs or math.prod(front.shape))
        if not self.convolves(has_shape, are_recordings):
            network = self._dense(front, goal, rng)
            model = Model(front, network, Head.of(network, goal.task, goal.classes))
            is_missed = self._prefers_convolutions(bool(is_open), are_recordings)
            is_missed &= not find_spec("torch")
            return Start(model, notes=(_WITHOUT_PYTORCH,) * is_missed)
        blueprint, bits = self._blueprint(front, goal)
        chain = blueprint.chain(front, goal, Activation(self.activation or "relu"))
        network = assembled(chain := with_random_weights(chain, rng))
        model = Model(front, network, Head.of(network, goal.task, goal.classes))
        if self.is_recurrent:
            if self.max_bytes:
                check_recurrent(network, self.max_bytes, self.is_ceiling)
            return Start(model, True, chain=chain)
        is_chosen = self.net in (None, "cnn")
        return Start(
            model,
            True,
            _rounded(network, bits),
            notes=(f"The layers are --net {blueprint}.",) * is_chosen,
        )

    def continuing(self, model: Model, part: Part) -> Start:
        """Starts from an --init model. To fit, it loses bits, and then its least useful
        channels."""
        network = model.network
        is_plain = network.is_dense and all(node.activation.is_monotonic for node in network.nodes)
        if (self.max_bytes or not is_plain) and self.recipe != "default":
            raise InputError(
                f"--recipe {self.recipe} continues only plain dense layers, with no --max-bytes"
            )
        if not self.max_bytes:
            return Start(model, not is_plain, is_trained=True)
        some = part.take(np.random.default_rng(0).permutation(len(part))[:_PROBES])
        x = preprocessing.samples(model, some, []).at_most(_PROBES).x
        pruner = Pruner(network, model.front.scaling.to_network(x))
        attempts = Attempt(1, 0.3, 4 if model.classes else 8), Attempt(1, _NARROWEST, 2)
        share, bits = scale_within(pruner.pruned, self.max_bytes, attempts)
        pruned = pruner.pruned(share)
        note = (
            f"Pruned the network to {pruned.weights:,} of its {network.weights:,} weights, "
            f"and {pruned.multiplies:,} of its {network.multiplies:,} multiplies."
        )
        notes = (note,) * (pruned.weights < network.weights)
        return Start(
            replace(model, network=pruned), True, _rounded(pruned, bits), True, network, notes
        )

    @property
    def is_open(self) -> bool:
        """Whether the user has left the layers to us."""
        is_stated = self.net or self.activation or self.hidden is not None
        return not is_stated and self.recipe == "default"

    def _prefers_convolutions(self, has_shape: bool, are_recordings: bool) -> bool:
        return self.is_open and (are_recordings or (has_shape and bool(self.max_bytes)))

    def _dense(self, front: FrontEnd, goal: Goal, rng: np.random.Generator) -> Network:
        inputs, scale = math.prod(front.shape), 1.0
        hidden, name = (
            default_layers.dense(front, goal)
            if self.recipe == "default"
            else default_layers.CLASSIC
        )
        hidden = hidden if self.hidden is None else self.hidden
        activation = Activation(self.activation or name)
        if min(hidden, default=1) < 1:
            raise InputError("every layer needs at least one input and one output")
        blueprint = Blueprint(tuple(LayerDesign("dense", size) for size in hidden))

        def network_at(scale: float) -> Network:
            return blueprint.scaled(scale).network(FrontEnd.plain(inputs), goal, activation)

        if self.max_bytes:
            fewest = 4 if goal.classes else 8
            shrinking = [Attempt(1, _NARROWEST, fewest), Attempt(1, _NARROWEST, 2)]
            attempts = shrinking if self.hidden is None else [Attempt(1, 1, 2)]
            scale, _ = scale_within(network_at, self.max_bytes, attempts)
        sizes, task = network_at(scale).sizes, goal.task if goal.classes else "regression"
        return Network(tuple(RECIPES[self.recipe].start(sizes, activation, task, rng)))

    def _blueprint(self, front: FrontEnd, goal: Goal) -> tuple[Blueprint, Bits]:
        is_stated, limit = self.net not in (None, "cnn"), self.max_bytes
        blueprint = (
            Blueprint.parse(self.net)
            if self.net and is_stated
            else default_layers.convolutional(front, goal)
        )
        if not limit or self.is_recurrent:
            return blueprint, {}

        def fitted(plan: Blueprint, first: int, *attempts: Attempt) -> tuple[Blueprint, Bits]:
            hidden = Activation(self.activation or "relu")
            scale, bits = scale_within(
                lambda scale: plan.scaled(scale, first).network(front, goal, hidden),
                limit,
                attempts,
            )
            return plan.scaled(scale, first), bits

        if is_stated:
            return fitted(blueprint, 0, Attempt(1, 1, 2))
        if self.is_ceiling:
            with suppress(CheckError):
                return fitted(blueprint, 0, Attempt(1, 1, 8))
        blueprint, bits = fitted(blueprint, 0, Attempt(2, 1, 8), Attempt(2, _NARROWEST, 4))
        # What is left goes to the last convolution, where it costs the fewest multiplies.
        last = max(place for place, stage in enumerate(blueprint.stages) if stage.channels)
        return fitted(blueprint, last, Attempt(1.5, 1, min(bits.values())))


def _rounded(network: Network, bits: Bits) -> Bits:
    """A chain of dense layers gets Q formats, which are searched for after training."""
    return {} if network.is_dense else bits
