"""Values to facts: a module a framework, each with a `DIALECT`."""

import re
from collections.abc import Iterator
from functools import cache
from importlib import import_module

from preflight.core.document import Document
from preflight.dialects.dialect import Dialect

# Tried in this order. A file without one of a module's keys is not offered to it, which spares the import.
DIALECTS = {
    "prime": "name_model train.micro_bs",
    "torchtune": "model._component_ policy_model tokenizer checkpointer dataset._component_ loss._component_",
    "torchtitan": "model.flavor",
    "nanotron": "tokens",
    "litgpt": "train.global_batch_size train.micro_batch_size",
    "axolotl": "base_model",
    "llamafactory": "finetuning_type stage template train_dataset",
    "ultralytics": "lr0 epochs mode",
    "yolov5": "lr0 noautoanchor",
    "lightning": "trainer model.class_path fit _positional",
    "hf": "",
    "accelerate": "distributed_type",
    "deepspeed": "",
    "generic": "",
}


@cache
def dialect_named(name: str) -> Dialect:
    dialect: Dialect = import_module(f"{__name__}.{name}").DIALECT
    return dialect


def recognise(document: Document) -> Dialect | None:
    """None for a file that is no training config."""
    return next((dialect for dialect in _candidates(document) if dialect.recognises(document)), None)


def _candidates(document: Document) -> Iterator[Dialect]:
    flat = {part for key in document.root.children if "." in key for part in (key, key.partition(".")[0])}
    for name, signs in DIALECTS.items():
        if not signs or document.format == "flags" or document.has(*signs.split()) or flat.intersection(signs.split()):
            yield dialect_named(name)


def dialect_of_program(program: str) -> Dialect | None:
    """The framework whose own command or module this is."""
    dialects = map(dialect_named, DIALECTS)
    return next((each for each in dialects if each.programs and re.fullmatch(each.programs, program)), None)
