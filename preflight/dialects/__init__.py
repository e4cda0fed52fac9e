"""Values to facts: a module a framework, each with a `DIALECT`."""

import re

from preflight.core.document import Document
from preflight.dialects import (
    accelerate,
    axolotl,
    deepspeed,
    generic,
    hf,
    lightning,
    litgpt,
    llamafactory,
    nanotron,
    prime,
    torchtitan,
    torchtune,
    ultralytics,
    yolov5,
)
from preflight.dialects.dialect import Dialect

# Tried in this order.
_MODULES = (
    prime,
    torchtune,
    torchtitan,
    nanotron,
    litgpt,
    axolotl,
    llamafactory,
    ultralytics,
    yolov5,
    lightning,
    hf,
    accelerate,
    deepspeed,
    generic,
)
DIALECTS: dict[str, Dialect] = {module.DIALECT.name: module.DIALECT for module in _MODULES}


def recognise(document: Document) -> Dialect | None:
    """None for a file that is no training config."""
    return next((dialect for dialect in DIALECTS.values() if dialect.recognises(document)), None)


def dialect_of_program(program: str) -> Dialect | None:
    """The framework whose own command or module this is."""
    return next((each for each in DIALECTS.values() if each.programs and re.fullmatch(each.programs, program)), None)
