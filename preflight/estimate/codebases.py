"""How each framework's own code spends memory, where no key of a config has a say."""

from preflight.core.records import dataclass


@dataclass(frozen=True)
class Codebase:
    """The defaults are those of transformers' models and of a plain PyTorch loop."""

    holds_logits: bool = True  # the model's output stays referenced through the backward pass
    returns_fp32_logits: bool = False  # Lightning Fabric casts what a model returns
    compiled_loss_is_lean: bool = True  # compiled, the loss keeps no fp32 copy of the logits
    keeps_loss_chunks: bool = False  # a chunked loss keeps every chunk for backward, instead of one at a time
    repeats_kv: bool = False  # keys and values are copied out to all query heads before attention
    packs_qkv: bool = False  # one matrix makes queries, keys and values, and LoRA's part is scattered into its output
    quantizes_head: bool = False
    splits_sequence: bool = False  # tensor parallelism also splits the residual stream and the logits
    full_8bit_embeddings: bool = False  # under an 8-bit optimizer, the embedding's state stays in fp32


_TRANSFORMERS = Codebase(full_8bit_embeddings=True)
_TITAN = Codebase(holds_logits=False, repeats_kv=True, splits_sequence=True)

CODEBASES = {
    **dict.fromkeys(("hf", "axolotl", "llamafactory"), _TRANSFORMERS),
    **dict.fromkeys(("torchtitan", "prime"), _TITAN),
    "nanotron": Codebase(holds_logits=False, splits_sequence=True),
    "litgpt": Codebase(returns_fp32_logits=True, repeats_kv=True, packs_qkv=True, quantizes_head=True),
    "torchtune": Codebase(
        holds_logits=False, compiled_loss_is_lean=False, keeps_loss_chunks=True, repeats_kv=True, splits_sequence=True
    ),
}
