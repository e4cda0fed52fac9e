"""What torchtune's model builders build. Read in 0.3.1 and at commit bd2a0fc7."""

from preflight.catalog.models import KnownModel, find_model
from preflight.core.lazy import regex

# A family's module, and its name in the catalogue with a gap for the size.
_FAMILIES = {
    "code_llama2": "CodeLlama-{}",
    "gemma": "gemma-{}",
    "gemma2": "gemma-2-{}",
    "llama2": "Llama-2-{}",
    "llama3": "Llama-3-{}",
    "llama3_1": "Llama-3.1-{}",
    "llama3_2": "Llama-3.2-{}",
    "llama3_3": "Llama-3.3-{}",
    "mistral": "Mistral-{}-v0.1",
    "phi3": "Phi-3-{}-4k",
    "phi4": "phi-4",
    "qwen2": "Qwen2-{}",
    "qwen2_5": "Qwen2.5-{}",
    "qwen3": "Qwen3-{}",
    "smol": "SmolLM2-{}",
}
# Models that the catalogue cannot describe.
_SIZES = {
    "llama3_2_vision_11b": 10.6e9,
    "llama3_2_vision_90b": 88e9,
    "llama4_scout_17b_16e": 108e9,
    "llama4_maverick_17b_128e": 401e9,
}
# The module says where the family ends: qwen2.qwen2_1_5b is a 1.5B, and llama3_1.llama3_1_8b an 8B.
_BUILDER = regex(
    r"torchtune\.models\.(?P<family>\w+)\.(?:\w+\.)?(?:q?lora_)?(?:(?P=family)|smollm2)_(?P<size>\w+?)(?:_base|_instruct)?"
)


def built_model(component: str) -> KnownModel | None:
    match = _BUILDER.fullmatch(component)
    if not match or match["family"] not in _FAMILIES:
        return None
    return find_model(_FAMILIES[match["family"]].format(match["size"].replace("_", ".")))


def built_params(component: str) -> int | None:
    if known := built_model(component):
        return known.params
    match = _BUILDER.fullmatch(component)
    return round(_SIZES.get(f"{match['family']}_{match['size']}", 0)) or None if match else None
