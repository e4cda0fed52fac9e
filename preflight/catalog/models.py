"""Published models, by name."""

import re
from dataclasses import dataclass, fields
from functools import cache
from typing import Any

from preflight.catalog import read_table
from preflight.catalog.shape import Shape

# Endings that mark a fine-tune or a re-upload with the same shape.
_VARIANT = re.compile(r"[-_](instruct|chat|it|pt|base|hf|sft|dpo|v\d(\.\d)?|2[45]\d\d)$")
_QUANTIZED = re.compile(
    r"[-_](?:(?:unsloth-)?bnb-|gptq-|awq-)?(?:(?:int|fp)?([48])(?:-?bit)|(?:int|fp)([48])|gptq|awq)$"
)
_SIZE = re.compile(r"(?<![a-z\d.])(?:(\d{1,3})x)?(\d{1,4}(?:[._]\d{1,2})?)([bm])(?![a-z\d])")

# Read in transformers 5.27: architectures that run without SDPA unless told otherwise, and default attention dropout.
EAGER_BY_DEFAULT = frozenset({"bloom", "deberta", "deberta-v2", "gemma2", "gpt_neo", "gpt_oss", "mpt"})
ATTENTION_DROPOUT = dict.fromkeys(("bert", "distilbert", "gpt2", "roberta", "t5", "xlm-roberta"), 0.1)


@dataclass(frozen=True)
class KnownModel:
    hub_id: str
    type: str
    params: int
    shape: Shape


def _short(name: str) -> str:
    return name.rstrip("/").rpartition("/")[2].lower().removeprefix("meta-")


@cache
def _rows() -> dict[str, dict[str, str]]:
    rows = {_short(row["hub_id"]): row for row in read_table("models.csv")}
    for short, row in list(rows.items()):  # Llama-2-7b-chat-hf and Llama-2-7b-hf meet at llama-2-7b
        rows.setdefault(re.sub(r"-(hf|instruct|it)$", "", short), row)
    return rows


def _cell(text: str) -> Any:
    return int(text) if text.isdigit() else {"true": True, "false": False}.get(text, text)


def find_model(name: str) -> KnownModel | None:
    """The model that the last part of a name or path stands for, whoever uploaded it."""
    short = _QUANTIZED.sub("", _short(name))
    while short not in _rows():
        short, stripped = _VARIANT.subn("", short)
        if not stripped:
            return None
    row = _rows()[short]
    shape = Shape(**{field.name: _cell(row[field.name]) for field in fields(Shape)})
    return KnownModel(row["hub_id"], row["model_type"], int(row["params"]), shape)


def bits_in_name(name: str) -> int | None:
    match = _QUANTIZED.search(_short(name))
    return int(match[1] or match[2] or 4) if match else None


def size_in_name(name: str) -> int | None:
    """A rough parameter count: 7B, 1.5b, 350M, 8x7B."""
    sizes = (
        int(experts or 1) * float(number.replace("_", ".")) * (1e9 if unit == "b" else 1e6)
        for experts, number, unit in _SIZE.findall(_short(name))
    )
    return round(next(sizes, 0)) or None
