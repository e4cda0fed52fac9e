"""Facts that several dialects state in the same way."""

import math
from typing import Any

from preflight.catalog.shape import Shape
from preflight.core import values
from preflight.core.fact import Fact, derive
from preflight.core.run import Run

# By operator, the outputs of attention and of every second matrix product are kept.
RECOMPUTED_BY_OPERATOR = 0.7


def implied(value: object, *evidence: Fact[Any]) -> Fact[Any]:
    """A value that follows from other facts, and is as firm as they are."""
    return derive(lambda *_: value, *evidence)


def product(*factors: Fact[int]) -> Fact[int]:
    return derive(lambda *numbers: math.prod(numbers), *factors)


def state_shape(run: Run, shape: Shape, name: Fact[Any]) -> None:
    """The shape of a preset that the framework itself defines under this name."""
    for field, value in (vars(shape) | {"params": shape.params}).items():
        run.sheet[f"model.{field}"] = implied(value, name)


def fill_head_dim(run: Run) -> None:
    """For a shape that the config spells out, before a namesake in the catalogue can lend its own."""
    model = run.model
    run.sheet.fill("model.head_dim", derive(lambda hidden, heads: max(1, hidden // heads), model.hidden, model.heads))


def recomputed_share(option: object) -> float:
    """`op` checkpoints by operator, and a number every so many layers."""
    return RECOMPUTED_BY_OPERATOR if option == "op" else 1 / max(1, values.whole(option))


def forget_defaults(run: Run, reason: str) -> None:
    """For flags over a config that was not read: it may have replaced any default."""
    for fact in list(run.sheet.known()):
        if fact.span is None and fact.name not in ("config.loader", "hardware.device"):
            run.sheet[fact.name] = Fact.unknown(reason=reason, key=fact.key)
