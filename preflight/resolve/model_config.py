"""A Hugging Face model's own config.json, as facts."""

from contextlib import suppress
from pathlib import Path

from preflight.core.sheet import SLOTS
from preflight.sources.errors import UnreadableError
from preflight.sources.load import load

_KEYS = {
    "model.type": "model_type",
    "model.layers": "encoder_layers num_hidden_layers n_layer n_layers num_layers",
    "model.decoder_layers": "decoder_layers num_decoder_layers",
    "model.hidden": "hidden_size n_embd d_model dim",
    "model.heads": "num_attention_heads n_head n_heads num_heads encoder_attention_heads",
    "model.kv_heads": "num_key_value_heads num_kv_heads",
    "model.head_dim": "head_dim d_kv",
    "model.ffn": "moe_intermediate_size intermediate_size n_inner d_ff ffn_dim encoder_ffn_dim hidden_dim",
    "model.vocab": "vocab_size",
    "model.tied": "tie_word_embeddings",
    "model.experts": "num_local_experts num_experts n_routed_experts",
    "model.active_experts": "num_experts_per_tok",
    "model.quantized_bits": "quantization_config.bits",
    "attention.dropout": "attention_dropout attention_probs_dropout_prob attn_pdrop",
}
_ACTIVATION_KEYS = ("hidden_act", "hidden_activation", "feed_forward_proj")
_ENCODERS = ("bert", "electra", "mpnet")


def read_model_config(path: Path) -> dict[str, object] | None:
    """None for a file that does not describe a transformer."""
    try:
        document = load(path)
    except UnreadableError:
        return None
    # A multimodal model nests its language model.
    prefix = "text_config." if document.has("text_config") else ""
    found: dict[str, object] = {}
    for fact, keys in _KEYS.items():
        for key in keys.split():
            if fact not in found and (node := document.find(prefix + key) or document.find(key)) is not None:
                with suppress(ValueError):
                    found[fact] = SLOTS[fact].parse(node.value)
    if not found.keys() >= {"model.layers", "model.hidden", "model.heads"}:
        return None
    for bits in (4, 8):
        if (switch := document.find(f"quantization_config.load_in_{bits}bit")) and switch.value:
            found["model.quantized_bits"] = bits
    activation = " ".join(str(node.value) for key in _ACTIVATION_KEYS if (node := document.find(prefix + key)))
    kind = str(found.get("model.type"))
    found["model.gated"] = "gemma" in kind or any(word in activation for word in ("silu", "glu", "gated"))
    is_encoder = any(word in kind for word in _ENCODERS)
    found["model.kind"] = (
        "encoder-decoder" if found.get("model.decoder_layers") else "encoder" if is_encoder else "decoder"
    )
    return found
