"""Which weights a script loads and trains. Every project spells LoRA, quantisation and freezing its own way."""

import re

from preflight.core import values
from preflight.core.fact import Fact, assume, derive, restate
from preflight.dialects.reader import FROZEN_WORDS, LORA_WORDS, QUANTIZATION_WORDS, Reader
from preflight.dialects.switches import QUANTIZATION_SWITCHES, either, is_unsettled, lenient, switched_on

_NAMES = (
    "model_name_or_path model_id model_id_or_path model model_path model_name base_model pretrained_model_name_or_path"
)
_FROM_SCRATCH = dict.fromkeys(("from_scratch", "train_from_scratch", "random_init"), False)
_LORA_SWITCHES = "use_peft use_lora lora_enable use_peft_lora"
_QUANTIZATION = QUANTIZATION_SWITCHES | {
    **dict.fromkeys(("use_qlora", "q_lora", "use_4bit_quantization"), 4),
    "use_8bit_quantization": 8,
}
_LORA_WORDS = rf"(?<!mlp_){LORA_WORDS}"  # LLaVA's `mm_mlp_adapter` is its projector
_FROZEN_WORDS = rf"{FROZEN_WORDS}|(^|_)(tune_mm|tunable|lisa)_"


def read_weights(reader: Reader) -> None:
    script, run = lenient(reader), reader.run
    names = [key for key in _NAMES.split() if (node := reader.document.find(key)) and not node.children]
    run.model.name = script.get(" ".join(names) or "model_name_or_path", values.text)
    run.model.pretrained = either(switched_on(script, _FROM_SCRATCH), derive(lambda _: True, run.model.name))
    if not names and reader.document.has("config_name", "model_type"):
        run.model.pretrained = assume(False, "it names an architecture, and no weights to start from")
    run.lora.rank = _lora_rank(script)
    run.model.quantized_bits = _bits(script)
    if not reader.hints_at(_FROZEN_WORDS, in_names=True):
        reader.defaults({"model.frozen": False})
    elif not run.lora.rank.get(None) and (frozen := _language_model_frozen(script)).get(False):
        run.model.frozen = frozen.assumed(f"{frozen.spelling} is taken to leave the language model frozen")


def _language_model_frozen(script: Reader) -> Fact[bool]:
    """In LLaVA's descendants, the list of parts outranks the switch."""
    parts = script.get("mm_tunable_parts", lambda raw: "mm_language_model" not in values.names(raw))
    return parts if parts.span else script.get("tune_mm_mlp_adapter freeze_llm", values.flag)


def _lora_rank(script: Reader) -> Fact[int | None]:
    switch = script.get(_LORA_SWITCHES, values.flag)
    rank = script.get("lora_r lora_rank lora_dim", values.whole, 16)
    if switch.get(False) or is_unsettled(switch):
        return restate(rank, rank.get(0) or 16) if switch.known else restate(switch, None)
    if switch.known:
        return restate(switch, None)
    if script.hints_at(_LORA_WORDS, in_names=True) or re.search(LORA_WORDS, script.job.program.lower()):
        why = "LoRA is named but `use_peft` is not set, so it is up to the script"
        return restate(rank, rank.get(0) or 16).assumed(why)
    return Fact(None, "default", key="use_peft")


def _bits(script: Reader) -> Fact[int | None]:
    switch: Fact[int | None] = switched_on(script, _QUANTIZATION)
    width = script.get("bits quantization_bit quant_bits", quantized_bits)
    if (stated := either(switch, width)).known or stated.span:
        return stated
    if script.hints_at(QUANTIZATION_WORDS) or script.hints_at("qlora", in_names=True):
        return assume(4, "quantisation is named, but not by `load_in_4bit`")
    return Fact(None, "default")


def quantized_bits(raw: object) -> int | None:
    """0, 16 and 32 are ways of saying that nothing is quantised."""
    bits = 0 if raw is None else values.whole(raw)
    return bits if 0 < bits < 16 else None
