"""What a model's layers do beyond their dimensions, as far as it changes what autograd saves."""

from functools import lru_cache

from preflight.core.records import dataclass, replace


@dataclass(frozen=True)
class Architecture:
    rms_norm: bool = True  # written out in fp32 steps, where LayerNorm is one kernel
    fp32_scale: bool = False  # the norm applies its weight before it casts back
    norms: int = 2  # in a layer; one where attention and the feed-forward run side by side
    qk_norm: bool = False
    activation_saves: int = 1  # tensors of the feed-forward's width; the tanh form of GELU, written out, saves four
    capped: bool = False  # logits and attention scores pass through a tanh
    fp32_softmax: bool = True
    interleaved_qkv: bool = False  # the values are a view of one product, and attention's output must be copied
    inner_dropout: bool = False  # inside the feed-forward


_LLAMA = Architecture()
_GPT = Architecture(rms_norm=False)
_BERT = replace(_GPT, fp32_softmax=False)
_GEMMA = Architecture(fp32_scale=True)

# By Hugging Face's model type.
_TYPES = {
    **dict.fromkeys(("qwen3", "qwen3_moe", "qwen3_vl", "olmoe"), Architecture(qk_norm=True)),
    **dict.fromkeys(("olmo2", "olmo3"), Architecture(fp32_scale=True, qk_norm=True)),
    **dict.fromkeys(("gemma", "gpt_oss"), _GEMMA),
    "gemma2": replace(_GEMMA, norms=4, capped=True),
    **dict.fromkeys(("gemma3", "gemma3_text"), replace(_GEMMA, norms=4, qk_norm=True)),
    "falcon": replace(_GPT, norms=1),
    "gpt_neox": replace(_GPT, norms=1, interleaved_qkv=True),
    **dict.fromkeys(("gptj", "phi"), replace(_GPT, norms=1, activation_saves=4)),
    **dict.fromkeys(("gpt2", "gpt_neo"), replace(_BERT, activation_saves=4)),
    **dict.fromkeys(("bert", "roberta", "xlm-roberta", "distilbert", "bart"), _BERT),
    "opt": replace(_GPT, activation_saves=0),  # ReLU saves its output, which the next matrix needs anyway
    **dict.fromkeys(("t5", "mt5"), Architecture(inner_dropout=True)),
}


@lru_cache(maxsize=256)
def architecture(model_type: str, *, gated: bool, qk_norm: bool, of_transformers: bool) -> Architecture:
    """A gated feed-forward marks the Llama family, and a plain one GPT's."""
    found = _TYPES.get(model_type, _LLAMA if gated else _GPT)
    if not of_transformers:  # these two are ways of writing a model, and not part of it
        found = replace(found, activation_saves=min(1, found.activation_saves), interleaved_qkv=False)
    return replace(found, qk_norm=found.qk_norm or qk_norm)
