"""Facts that a config states by switching a key on, as `load_in_4bit: true` states four bits."""

from collections.abc import Mapping
from typing import TypeVar

from preflight.core import values
from preflight.core.document import Node
from preflight.core.fact import Fact, restate
from preflight.dialects.reader import Reader

T = TypeVar("T")

QUANTIZATION_SWITCHES = {"load_in_4bit": 4, "load_in_8bit": 8}


def switched_on(reader: Reader, meanings: Mapping[str, T]) -> Fact[T]:
    """The meaning of the first key that is on, or else unknown.

    Where a key is there but only running could tell its value, the fact keeps that place, so that no default fills it.
    """
    switches = {key: reader.get(key, values.flag) for key in meanings}
    for key, switch in switches.items():
        if switch.get(False):
            return restate(switch, meanings[key])
    advised = Fact.unknown(key=next(iter(switches.values())).key)
    return next((restate(switch, meanings[key]) for key, switch in switches.items() if is_unsettled(switch)), advised)


def is_set(reader: Reader, key: str) -> bool:
    """Whether the key is there, and neither empty nor a way of saying no."""
    node = reader.document.find(key)
    return node is not None and not says_no(node)


def says_no(node: Node) -> bool:
    return node.value in ([], {}) or str(node.value).strip().lower() in ("", "none", "null", "false", "no", "0")


def is_unsettled(fact: Fact[object]) -> bool:
    """Whether its key is written, with a value that could not be read."""
    return not fact.known and fact.span is not None


def either(*facts: Fact[T]) -> Fact[T]:
    """The first fact that is known or unsettled, or else the last."""
    return next((fact for fact in facts if fact.known or fact.span), facts[-1])


def lenient(reader: Reader) -> Reader:
    """A reader for keys whose meaning is only likely: a value that does not fit is unknown, and is not reported."""
    return Reader(reader.document, reader.run, reader.packages, reader.job, complains=False)
