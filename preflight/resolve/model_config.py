"""A Hugging Face model's own config.json, as facts."""

import os
from contextlib import suppress
from pathlib import Path

from preflight.catalog.architectures import POSITION_TABLES
from preflight.core import values
from preflight.core.document import Node
from preflight.core.records import dataclass
from preflight.core.sheet import SLOTS
from preflight.sources.errors import UnreadableError
from preflight.sources.load import load

_KEYS = {
    "model.type": "model_type",
    "model.layers": "encoder_layers num_hidden_layers n_layer n_layers num_layers",
    "model.decoder_layers": "decoder_layers num_decoder_layers",
    "model.hidden": "hidden_size n_embd n_embed d_model dim",
    "model.heads": "num_attention_heads n_head n_heads num_heads encoder_attention_heads",
    "model.kv_heads": "num_key_value_heads num_kv_heads multi_query_group_num",
    "model.head_dim": "head_dim d_kv kv_channels",
    "model.ffn": "moe_intermediate_size intermediate_size ffn_hidden_size n_inner d_ff ffn_dim encoder_ffn_dim "
    "hidden_dim",
    "model.vocab": "vocab_size padded_vocab_size",
    "model.tied": "tie_word_embeddings",
    "model.experts": "num_local_experts num_experts n_routed_experts",
    "model.active_experts": "num_experts_per_tok",
    "attention.dropout": "attention_dropout attention_probs_dropout_prob attn_pdrop",
}
# Where a multimodal model nests its language model.
_LANGUAGE_MODEL = (("text_config",), ("llm_config",), ("language_config",), ("thinker_config", "text_config"))
_ACTIVATION_KEYS = ("hidden_act", "hidden_activation", "feed_forward_proj")
_ALWAYS_GATED = ("gemma", "chatglm", "qwen", "llama", "mistral", "mixtral")
_TOWER_HOSTS = ("chatglm", "internlm2", "qwen")
_TOWERS = {"visual", "vision_config", "audio"}
_POSITIONS_FROM_TWO = ("camembert", "mpnet", "roberta", "xlm-roberta")
# Models of other things than tokens, whose configs have a width and a depth all the same.
_DUAL_ENCODERS = ("altclip", "chinese_clip", "clip", "metaclip_2", "owlv2", "owlvit", "siglip", "siglip2", "xclip")
_OF_SPEECH = {"num_mel_bins", "conv_dim", "input_feat_per_channel", "feature_projection_input_dim"}
_OF_IMAGES = {"image_size", "patch_size", "num_channels"}
_ENCODERS = ("bert", "electra", "mpnet")
# With one of these above its plain value, layers differ or share weights, and a count from one layer may be too high.
_IRREGULAR = {
    "first_k_dense_replace": 0,
    "kv_lora_rank": 0,
    "decoder_sparse_step": 1,
    "interleave_moe_layer_step": 1,
    "expert_layer_period": 1,
    "num_hidden_groups": 0,
    "num_kv_shared_layers": 0,
    "hybrid_override_pattern": 0,
    "layers_block_type": 0,
    "mlp_only_layers": 0,
    "block_configs": 0,
}


@dataclass(frozen=True)
class ModelConfig:
    facts: dict[str, object]  # empty for a file that does not give a transformer's shape
    bits: int | None
    doubt: str
    traits: dict[str, object]  # the facts that need no shape
    own_code: bool  # whether the folder names modelling code of its own
    domain: str  # of a model that is no transformer over tokens


def read_model_config(folder: Path) -> ModelConfig | None:
    return read_config_file(folder / "config.json")


def read_config_file(path: Path) -> ModelConfig | None:
    if (root := _read(path)) is None:
        return None
    language = next((node for keys in _LANGUAGE_MODEL if (node := root.at(*keys)) and node.children), root)
    settings = {key: node.plain() for key, node in (root.children | language.children).items()}
    odd = next((key for key, plain in _IRREGULAR.items() if _exceeds(settings.get(key), plain)), None)
    doubt = f"its layers are not all alike (`{odd}`)" if odd else ""
    domain = _domain(root, is_nested=language is not root)
    shape = {} if domain else _shape(settings)
    return ModelConfig(shape, _bits(settings), doubt, _traits(root, settings), "auto_map" in settings, domain)


def _domain(root: Node, *, is_nested: bool) -> str:
    keys, kind = root.children.keys(), root.at("model_type")
    if kind and kind.value in _DUAL_ENCODERS:
        return "image-text"
    if is_nested:
        return ""
    if "_diffusers_version" in keys:
        return "diffusion"
    if keys & _OF_SPEECH:
        return "speech"
    return "vision" if keys & _OF_IMAGES and "vocab_size" not in keys else ""


def adapter_base(folder: Path) -> str | None:
    """The model that a PEFT adapter was trained on."""
    root = _read(folder / "adapter_config.json")
    base = root.at("base_model_name_or_path") if root else None
    return base.value if base and isinstance(base.value, str) else None


def _read(path: Path) -> Node | None:
    with suppress(UnreadableError):
        if os.path.isfile(path) and not (document := load(path)).broken:
            return document.root
    return None


def _exceeds(setting: object, plain: int) -> bool:
    return setting > plain if isinstance(setting, int) else bool(setting)


def _shape(settings: dict[str, object]) -> dict[str, object]:
    found: dict[str, object] = {}
    for fact, keys in _KEYS.items():
        for key in keys.split():
            if fact not in found:
                with suppress(ValueError):
                    found[fact] = SLOTS[fact].parse(settings.get(key))
    if not found.keys() >= {"model.layers", "model.hidden", "model.heads"}:
        return {}
    kind = str(found.get("model.type"))
    if kind == "qwen" and isinstance(ffn := found.get("model.ffn"), int):  # it states both halves of the gated layer
        found["model.ffn"] = max(1, ffn // 2)
    if settings.get("multi_query") is True and not settings.get("new_decoder_architecture"):
        found["model.kv_heads"] = 1
    if kind in ("t5", "mt5"):
        found.setdefault("model.decoder_layers", found["model.layers"])
    activation = " ".join(str(settings.get(key)) for key in _ACTIVATION_KEYS)
    found["model.gated"] = any(word in kind for word in _ALWAYS_GATED) or any(
        word in activation for word in ("silu", "glu", "gated")
    )
    is_encoder = any(word in kind for word in _ENCODERS)
    found["model.kind"] = (
        "encoder-decoder" if found.get("model.decoder_layers") else "encoder" if is_encoder else "decoder"
    )
    return found


def _traits(root: Node, settings: dict[str, object]) -> dict[str, object]:
    scheme = settings.get("quantization_config")
    method = str(scheme.get("quant_method", "bnb")).replace("bitsandbytes", "bnb") if isinstance(scheme, dict) else None
    found: dict[str, object] = {"model.prequantized": method}
    kind = root.at("model_type")
    # Qwen-VL, GLM-4V and their like add a tower under the type of their language model.
    if kind and isinstance(kind.value, str) and not (kind.value in _TOWER_HOSTS and settings.keys() & _TOWERS):
        found["model.architecture"] = kind.value
    rope = settings.get("rope_scaling") or settings.get("rope_parameters")
    is_scaled = isinstance(rope, dict) and rope.get("rope_type", rope.get("type")) not in ("default", "llama3")
    is_rotary = bool(rope) or "rope_theta" in settings
    with suppress(ValueError):
        if (is_rotary and not is_scaled) or found.get("model.architecture") in POSITION_TABLES:
            positions = values.count(settings.get("max_position_embeddings") or settings.get("n_positions"))
            found["model.positions"] = positions - 2 * (found.get("model.architecture") in _POSITIONS_FROM_TWO)
    return found


def _bits(settings: dict[str, object]) -> int | None:
    """MXFP4 gives none, since its weights are dequantised for training."""
    scheme = settings.get("quantization_config") or settings.get("quantization")
    if not isinstance(scheme, dict):
        return None
    stated = [scheme.get("bits"), scheme.get("w_bit"), *(bits for bits in (4, 8) if scheme.get(f"load_in_{bits}bit"))]
    if isinstance(groups := scheme.get("config_groups"), dict):  # compressed-tensors
        weights = (group.get("weights") for group in groups.values() if isinstance(group, dict))
        stated += [each.get("num_bits") for each in weights if isinstance(each, dict)]
    if "fp8" in str(scheme.get("quant_method")):
        stated.append(8)
    for bits in stated:
        with suppress(ValueError):
            return values.count(bits)
    return None
