"""Published models, by name."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import chain
from typing import Any

from preflight.catalog import read_table
from preflight.catalog.model_names import bits_in_name, size_in_name, split_name
from preflight.catalog.shape import Shape
from preflight.core.lazy import regex
from preflight.core.records import dataclass

__all__ = [
    "KnownModel",
    "bits_in_name",
    "find_family",
    "find_model",
    "find_other",
    "is_classic",
    "is_published",
    "size_in_name",
]

# Read in transformers 5.27: architectures that run without SDPA unless told otherwise, and default attention dropout.
EAGER_BY_DEFAULT = frozenset({"bloom", "deberta", "deberta-v2", "gemma2", "gpt_neo", "gpt_oss", "mpt"})
ATTENTION_DROPOUT = dict.fromkeys(("bert", "distilbert", "gpt2", "roberta", "t5", "xlm-roberta"), 0.1)

# Endings that keep the shape, as `_key` spells them. Any other word (VL, Omni, pruned) may mean another model.
_ENDING = regex(
    r"-(instruct|chat|it|pt|base|hf|sft|dpo|rl|rlvr|zero|think|thinking|reasoning|preview|deduped|python|alpha|beta"
    r"|full|lora|merged|converted|v(-\d+){1,2}|\d{4}|\d+k|(?<=instruct-)1m"
    r"|unsloth|bnb|gptq|awq|aqlm|hqq|mlx|qat|dynamic|(de|un)?quantized|[2-8]-bits?|(int|nf|nvfp|mxfp|fp|bf)-\d+"
    r"|w-[48]-a-\d+|g-\d+|\d+-x-\d+)$"
)
# Fine-tuners who put their name before the base model's.
_BEGINNING = regex(r"((nous-)?(open|deep)?hermes(-\d+)*(-pro)?|dolphin(-\d+)*|skywork-reward(-v-\d)?)-")
_LONGEST_NAME = 200
# A checkpoint of a multimodal model is often named after its tower first, and its language model next.
_LANGUAGE_MODELS = ("llama", "vicuna", "-qwen", "mistral", "gemma", "-phi-", "gpt", "llm")

# Owners whose uploads keep the shape of the model that they are named after.
_MIRRORS = frozenset(
    {"unsloth", "nousresearch", "thebloke", "hugging-quants", "redhatai", "neuralmagic", "axolotl-quants"}
    | {"mistral-community", "mlx-community", "llm-research", "meta-llama", "thudm", "zai-org"}
)
# Owners whose models the Hub also serves without an owner.
_CLASSIC_OWNERS = ("google-bert/", "google-t5/", "openai-community/", "FacebookAI/", "distilbert/")


@dataclass(frozen=True)
class KnownModel:
    hub_id: str
    type: str
    params: int
    shape: Shape
    certain: bool  # False when the name is only like that model's


@dataclass(frozen=True)
class Family:
    """What holds for every size of a published model."""

    type: str
    positions: int | None
    chat_format: str
    certain: bool


@lru_cache(maxsize=256)
def find_family(name: str) -> Family | None:
    owner, model = split_name(name)
    # Keys drop the points, so only the name tells that the 8 of Qwen3.8-27B is no part of its size.
    size = r"([0126]-)?\d+[bm]" if re.search(r"\d[._]\d+b", model) else r"\d+[bm]"
    for key in _shortenings(_key(model[:_LONGEST_NAME])):
        for row in _families():
            # Most rows differ in their first letters, which spares compiling them.
            if key.startswith(row["start"]) and re.fullmatch(row["name"].replace("SIZE", size), key):
                is_extended = re.search(r"-(\d+k|1m)\b", _key(model).removeprefix(key))
                positions = int(row["positions"]) if row["positions"] and not is_extended else None
                return Family(row["type"], positions, row["chat_format"], _is_trusted(owner, model, row["publisher"]))
    return None


def find_other(name: str) -> tuple[str, int | None] | None:
    """The domain of a model that is no transformer over tokens, and its parameters where they were counted."""
    owner, model = split_name(name)
    key = _key(model[:_LONGEST_NAME])
    if any(word in key for word in _LANGUAGE_MODELS):
        return None
    for row in _others():
        whole = f"{owner}/{key}" if "/" in row["name"] else key
        if whole.startswith(row["start"]) and re.fullmatch(row["name"], whole):
            return row["domain"], int(row["params"]) if row["params"] else None
    return None


@cache
def _others() -> list[dict[str, str]]:
    return [row | {"start": row["name"][:3]} for row in read_table("other_models.csv")]


def is_published(name: str) -> bool:
    """Whether the name is a known model's, from its publisher or a mirror, so that its endings can be believed."""
    known = find_family(name) or find_model(name)
    return known is not None and known.certain


def _is_trusted(owner: str, model: str, publisher: str) -> bool:
    return owner == publisher or owner in _MIRRORS or (not owner and is_classic(model))


@cache
def _families() -> list[dict[str, str]]:
    return [row | {"start": _plain_start(row["name"])} for row in read_table("model_families.csv")]


def _plain_start(pattern: str) -> str:
    """What every match of a family's name starts with."""
    return "" if "|" in re.sub(r"\([^()]*\)", "", pattern) else re.split(r".?[?*{]|[^a-z\d-]", pattern, maxsplit=1)[0]


@lru_cache(maxsize=256)
def find_model(name: str) -> KnownModel | None:
    """The model that a Hub id or a path stands for, or whose shape it has, whoever uploaded it."""
    owner, model = split_name(name)
    if not 0 < len(model) <= _LONGEST_NAME:
        return None
    whole = _key(model)
    bare = whole[match.end() :] if (match := _BEGINNING.match(whole)) else whole
    for key in chain(_shortenings(whole), _shortenings(bare)):
        if key in _index(key[:1]):
            listed, row = _index(key[:1])[key]
            # Keys drop the points, so they do not tell Llama-3-1.8B from Llama-3.1-8B.
            is_fraction = not listed.lower().endswith(f"/{model}") and re.search(r"\d\.\d+[bm](?![a-z])", model)
            if is_fraction and size_in_name(model) != size_in_name(listed):
                return None
            publisher = row["hub_id"].partition("/")[0].lower()
            shape = Shape(**{name: _cell(row[name]) for name in Shape.__annotations__})
            certain = _is_trusted(owner, model, publisher) and listed == row["hub_id"]
            return KnownModel(row["hub_id"], row["model_type"], int(row["params"]), shape, certain)
    return None


def is_classic(name: str) -> bool:
    """Whether the Hub serves this very name, which has no owner: `gpt2`, `bert-large-uncased`."""
    key = _key(name)
    _, row = _index(key[:1]).get(key, ("", {}))
    return any(row.get("hub_id") == owner + name for owner in _CLASSIC_OWNERS)


def _key(model: str) -> str:
    """Meta-Llama-3.1-8B, llama3.1-8b and llama3_1_8b all give llama-3-1-8b."""
    return "-".join(re.findall(r"\d+[bmk](?![a-z])|\d+|[^\W\d_]+", model.lower())).removeprefix("meta-")


def _shortenings(key: str) -> Iterator[str]:
    """The key, then the key less one ending after another."""
    stripped = 1
    while stripped:
        yield key
        key, stripped = _ENDING.subn("", key)


@cache
def _listed() -> list[tuple[str, dict[str, str]]]:
    rows = {row["hub_id"]: row for row in read_table("models.csv")}
    return [*rows.items(), *((row["name"], rows[row["shape_of"]]) for row in read_table("model_aliases.csv"))]


def _has_initial(name: str, initial: str) -> bool:
    return f"/{initial}" in f"/{name}".lower().replace("/meta-", "/")


@lru_cache(maxsize=64)
def _index(initial: str) -> dict[str, tuple[str, dict[str, str]]]:
    """For each key with this first letter, the name under which it is listed and the model's row."""
    listed = [(name, row) for name, row in _listed() if _has_initial(name, initial)]
    index = {_key(name.rpartition("/")[2]): (name, row) for name, row in listed}
    for name, row in listed:
        index.setdefault(_key(name), (name, row))  # a folder named Qwen_Qwen3-8B
        # Llama-2-7b-chat-hf and Llama-2-7b-hf meet at llama-2-7b. But the `base` of t5-base is its size.
        if re.search(r"\d[bm]|-(mini|medium)-", name.lower()):
            for key in _shortenings(_key(name.rpartition("/")[2])):
                index.setdefault(key, (name, row))
    return index


def _cell(text: str) -> Any:
    return int(text) if text.isdigit() else {"true": True, "false": False}.get(text, text)
