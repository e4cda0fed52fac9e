"""litgpt's model: one of its presets by name, or a `model_config`. Read in 0.5.13."""

import re
from pathlib import PurePosixPath

from preflight.catalog.models import find_model
from preflight.catalog.shape import Shape
from preflight.core import values
from preflight.core.fact import Fact, derive
from preflight.core.records import replace
from preflight.dialects.reader import Key, Reader
from preflight.dialects.stating import fill_head_dim, implied, state_shape

CONFIG_KEYS = (
    Key("model.layers", "n_layer", 16),
    Key("model.hidden", "n_embd", 4096),
    Key("model.heads", "n_head", 32),
    Key("model.kv_heads", "n_query_groups n_head", 32),
    Key("model.head_dim", "head_size"),
    Key("model.ffn", "moe_intermediate_size intermediate_size"),
    Key("model.vocab", "padded_vocab_size vocab_size", 50_688),
    Key("model.gated", "mlp_class_name", False, lambda name: name != "GptNeoxMLP"),
    Key("model.experts", "n_expert", 0),
    Key("model.active_experts", "n_expert_per_token", 0),
    Key("model.qk_norm", "norm_qk", False),
)

# Presets that the catalogue lacks.
PRESETS = {
    "pythia-14m": Shape(6, 128, 4, 4, 32, 512, 50_304, gated=False),
    "pythia-31m": Shape(6, 256, 8, 8, 32, 1024, 50_304, gated=False),
    "micro-llama-300m": Shape(12, 1024, 16, 4, 64, 5632, 32_000),
    "open_llama_3b": Shape(26, 3200, 32, 32, 100, 8640, 32_000),
}
# Presets that it has under another name.
RENAMED = {
    r"tiny-llama-1\.1b(-chat)?": "TinyLlama-1.1B-Chat-v1.0",
    r"(pythia-.*)-deduped": r"\1",
    r"mistral-7b-v0\.2": "Mistral-7B-v0.1",
    r"r1-distill-(.*)": r"DeepSeek-R1-Distill-\1",
    r"open_llama_(7b|13b)": r"Llama-2-\1",
}
# The lengths of the presets that are commonly pre-trained. The first match wins.
BLOCK_SIZES = {"pythia-14m": 512, "pythia-31m": 1024, r"(pythia|tiny-llama|micro-llama|open_llama).*": 2048}


def read_model(reader: Reader, *, pretraining: bool) -> Fact[int]:
    """States the model's shape, and gives its block size."""
    run, name = reader.run, reader.run.model.name
    # A checkpoint's folder holds the config that litgpt reads. Its name is only the fallback.
    path = f"{name.get('')}/model_config.yaml"
    if pretraining:
        config = reader.linked("model_config")
    elif name.known and reader.job.files.folder.locate(path, name.span):
        document = reader.job.files.open(path, name.span)
        config = None if document is None else reader.of(document)
    else:
        config = None
    tied = reader.get("train.tie_embeddings", values.flag, False)  # whatever the published model does
    if config is not None:
        config.apply(CONFIG_KEYS)
        run.sheet.fill("model.ffn", derive(lambda hidden: 4 * hidden, run.model.hidden))
        fill_head_dim(run)
        run.model.tied = tied
        return config.get("block_size", values.count, 4096)

    preset = PurePosixPath(name.get("")).name.lower()
    renamed = (match.expand(new) for old, new in RENAMED.items() if (match := re.fullmatch(old, preset)))
    if shape := PRESETS.get(preset):
        state_shape(run, replace(shape, tied=tied.get(False)), name)
    elif known := find_model(next(renamed, preset)):
        is_download = PurePosixPath(name.value).parent.name.lower() == known.hub_id.partition("/")[0].lower()
        evidence = name if pretraining or is_download else name.assumed(f"its name is like {known.hub_id}")
        run.model.base, run.model.tied = implied(known.hub_id, evidence), tied
        heads = int(known.shape.tied) - int(tied.get(False))
        run.model.params = implied(known.params + heads * known.shape.vocab * known.shape.hidden, evidence)
    sizes = (size for pattern, size in BLOCK_SIZES.items() if re.fullmatch(pattern, preset))
    return implied(size, name) if (size := next(sizes, None)) else Fact.unknown(key="train.max_seq_length")
