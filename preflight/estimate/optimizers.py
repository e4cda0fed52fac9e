"""The optimizers whose `optim.name` is `other`: what each keeps, where its source was read."""

import re
from collections.abc import Iterable

from preflight.core import values
from preflight.core.document import KeyPath, Node
from preflight.core.records import dataclass
from preflight.core.run import Run

State = tuple[int, float]  # tensors of the weights' own type, and further bytes a parameter

# Read in torch 2.13, torchao 0.18, bitsandbytes 0.50, schedulefree 1.4, prodigyopt 1.1 and DeepSpeed.
# The names are without underscores.
_STATE: dict[str, State] = {
    r"rmsprop|adagrad|schedulefreesgd|sgdschedulefree": (1, 0),
    r"(fused)?(adamw?|lamb)|adamwtorch(xla|npufused)|[nr]adam|adamax|adadelta": (2, 0),
    r"schedulefree(adamw|radam)|(adamw|radam)schedulefree": (2, 0),
    r"prodigy": (4, 0),
    r"adamw?(torch)?4bit": (0, 1 + 8 / 128),
    r"(paged)?lion8bit|rmsprop(bnb)?8bit": (0, 1 + 4 / 256),
    r"pagedlion(32bit)?|rmspropbnb(32bit)?": (0, 4),
    r"(paged)?ademamix8bit": (0, 3 + 12 / 256),
    r"(paged)?ademamix(32bit)?": (0, 12),
}
_SAVES_MEMORY = r"galore|apollo|lomo|badam"
_DROPS_GRADIENTS = r"layerwise|perlayer|lomo|badam"


@dataclass(frozen=True)
class Other:
    state: State | None  # None where it is not modelled
    saves_memory: bool = False  # that is its purpose
    drops_gradients: bool = False  # it holds those of one layer or block at a time
    weight_bits: int | None = None


def describe(run: Run, switches: Iterable[tuple[KeyPath, Node]]) -> Other | None:
    """A switch such as `use_galore` replaces the optimizer, whichever one the config names."""
    on = [path[-1].lower() for path, node in switches if _is_on(node.value)]
    is_switched = any(key.startswith("use_") for key in on)
    if not is_switched and run.optim.name.get("") != "other":
        return None
    words = re.sub(r"[-_]", "", " ".join([*on, _written(run)] if is_switched else [_written(run)]).lower())
    if is_switched or re.search(_SAVES_MEMORY, words):
        return Other(None, True, bool(re.search(_DROPS_GRADIENTS, words)), 8 if "qgalore" in words else None)
    own_name = words.rpartition(".")[2]
    return Other(next((state for names, state in _STATE.items() if re.fullmatch(names, own_name)), None))


def _is_on(raw: object) -> bool:
    try:
        return values.flag(raw)
    except ValueError:
        return False


def _written(run: Run) -> str:
    """The name with its variables filled in, which its place in the file lacks."""
    span = run.optim.name.span
    nodes = (node for keys in run.configs.values() for _, node in keys.document.keys)
    return next((str(node.value) for node in nodes if node.span == span and isinstance(node.value, str)), "")
