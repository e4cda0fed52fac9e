"""What a model's name says by itself: its owner, its size and its quantisation."""

import re

from preflight.core.lazy import regex

# Folders inside a model's own, or a run's, that say nothing about which model it is.
_INNER_FOLDER = regex(
    r"(checkpoint|ckpt|(global_?)?step|iter|epoch)[-_]?\d*|[\da-f]{40}|snapshots|config\.json"
    r"|final|last|latest|best|main|original|hf|huggingface|merged|full|lora|sft|dpo"
)
_SIZE = regex(
    r"(?:(?<![a-z\d.])|(?<=llama)|(?<=gpt)|(?<=opt)|(?<=stories))"
    r"(?:(?P<experts>\d{1,3})x)?(?P<number>\d{1,4}(?:\.\d{1,3})?)(?P<unit>[bm])(?P<tenths>(?<=b)\d)?(?![a-z\d])"
)
# `qwen2_1_5b` is 1.5B and `llama3_1_8b` is 8B: between underscores, only the usual fractional sizes are fractions.
_UNDERSCORE_POINT = regex(
    r"(?:(?<![\w.])(?P<whole>\d{1,2})|(?<=_)(?P<usual>0|1(?=_[13-7]b)|2(?=_8b)|6(?=_[79]b)))_(?=\d{1,2}b(?![a-z]))"
)
_DATASET_BEFORE = regex(r"(fineweb|edu|pile|c4|dclm|pajama|laion|tokens?|ctx|context)[-_]$")
_NOT_THE_TOTAL_AFTER = regex(r"[-_](tok|tokens?|steps|samples|ctx|context|\d{1,3}e)(?![a-z\d])")
_EXPERT_SHARE = 0.8  # of a dense model's weights, those that each expert repeats
_STATED_BITS = regex(r"(?<![a-z\d.])(?:([2-8])[-_]?bits?|(?:int|nv?fp?|fp)([48])|w([48])(?:a\d+|g\d+)+)(?![a-z\d])")
_FOUR_BIT_METHOD = regex(r"(?<![a-z])(gptq|awq)(?![a-z])")
# Most names hold none of these, which spares compiling the patterns.
_QUANTIZED_HINTS = ("bit", "int", "f4", "f8", "fp", "w4", "w8", "gptq", "awq", "aqlm", "bnb", "gguf")


def split_name(name: str) -> tuple[str, str]:
    """The owner and the model, in lower case, of a Hub id, a path, or a path into the Hugging Face cache."""
    parts = [part for part in re.split(r"[/\\]", name.lower().strip()) if part]
    while len(parts) > 1 and _INNER_FOLDER.fullmatch(parts[-1]):
        parts.pop()
    cached = [part.split("--")[1:] for part in parts if part.startswith("models--")]
    owner, model = ["", "", *(cached[0] if cached else parts)][-2:]
    return owner, model.replace("___", ".")  # ModelScope's folders spell a point so


def bits_in_name(name: str) -> int | None:
    model = split_name(name)[1]
    if not _may_be_quantized(model):
        return None
    if match := _STATED_BITS.search(model):
        return int(match[1] or match[2] or match[3])
    return 4 if _FOUR_BIT_METHOD.search(model) else None


def method_in_name(name: str) -> str | None:
    """How the weights were quantised before they were published. Qwen's Int4 and Int8 are GPTQ."""
    model = split_name(name)[1]
    if not _may_be_quantized(model):
        return None
    if match := re.search(r"(?<![a-z])(gptq|awq|aqlm|bnb|gguf)(?![a-z])", model):
        return match[1]
    return "gptq" if re.fullmatch(r"qwen-.*-int[48]", model) else None


def _may_be_quantized(model: str) -> bool:
    return any(hint in model for hint in _QUANTIZED_HINTS) and not re.search(r"de-?quant|unquant", model)


def size_in_name(name: str) -> int | None:
    """A rough count of all the parameters: 7B, 1_5b, 350M, 8x7B, 30B-A3B. Active parameters alone give none."""
    model = _UNDERSCORE_POINT.sub(r"\g<whole>\g<usual>.", split_name(name)[1])
    sizes = [
        _parameters(match)
        for match in _SIZE.finditer(model)
        if not (_DATASET_BEFORE.search(model, 0, match.start()) or _NOT_THE_TOTAL_AFTER.match(model, match.end()))
    ]
    if not sizes:
        return None
    return (max(sizes) if "moe" in model else sizes[0]) or None  # OLMoE-1B-7B gives the active size first


def _parameters(size: re.Match[str]) -> int:
    one = (float(size["number"]) + int(size["tenths"] or 0) / 10) * (1e9 if size["unit"] == "b" else 1e6)
    return round(one * (1 + _EXPERT_SHARE * (int(size["experts"] or 1) - 1)))
