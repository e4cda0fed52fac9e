"""Dimensions that do not fit each other, or the data."""

import re
from typing import Any

from preflight import Fact, Finding, Findings, Run, rule
from preflight.catalog.architectures import POSITION_TABLES
from preflight.catalog.models import find_model
from preflight.core.keys import Keys
from preflight.core.lazy import regex

_SCALING = r"rope_(scaling|theta|parameters|factor)|yarn|longlora|shift_attn|use_unsloth|max_position_emb"
# The example scripts cut the length to the tokenizer's limit, which OPT's tokenizer does not state.
_CUTS_TO_TOKENIZER = regex(r"(.*/)?run_(clm|mlm|plm|glue|qa|swag|classification)\w*\.py")
_OWN_HEAD_WIDTH = r"head_?(dim|size)|dim_head|d_k|kv_channels|(lru|rnn|inner)_dim"
_FAR_BEYOND = 2


def has_megatron_shape(run: Run) -> bool:
    """Whether the flags are those of Megatron-LM or a fork under any name, whose checks of the shape then hold."""
    keys = run.configs.get("generic")
    if keys is None or keys.document.format != "flags":
        return False
    return all(map(keys.document.has, ("micro_batch_size", "num_layers", "num_attention_heads")))


def has_key(keys: Keys, words: str) -> bool:
    return any(node.value not in (None, False) for _, node in keys.document.named(words, anywhere=True))


def _is_torch_attention(run: Run) -> bool:
    """Whether the keys are the arguments of torch's own layers, which refuse a remainder that other code drops."""
    hidden, heads = (re.split(r"\.|^--", fact.key or "")[-1] for fact in (run.model.hidden, run.model.heads))
    return heads in ("nhead", "nheads") or f"{hidden} {heads}".replace("-", "_") == "embed_dim num_heads"


def _is_spelled_out(*facts: Fact[Any]) -> bool:
    """In one section: keys far apart may be of different networks."""
    sections = {(fact.key or "").rpartition(".")[0] for fact in facts}
    return all(fact.origin == "written" for fact in facts) and len(sections) == 1


@rule("error")
def longer_than_positions(run: Run) -> Findings:
    """The model has a table with one row for each position, and a longer sequence is an index out of range.

    On a GPU that shows as "device-side assert triggered". It is an error when rows are packed or padded to the full
    length, and a warning when it takes a row that long. Megatron-LM refuses any length above `max_position_embeddings`.

    Example, bad (-) and good (+):

    ```diff sft.yaml
      model_name_or_path: openai-community/gpt2
      learning_rate: 2.0e-5
      packing: true
    - max_length: 2048
    + max_length: 1024
    ```

        preflight check sft.yaml --target none

    Sources:
    - transformers, `models/gpt2/modeling_gpt2.py`: `wpe`, and the like in BERT, BART and OPT.
    - Megatron-LM, `training/arguments.py`: `validate_args`.
    """
    model, length = run.model, run.data.seq_len
    if not (length.firm and model.positions.known and length.value > model.positions.value):
        return
    if not has_megatron_shape(run):
        kind = model.architecture.get("")
        if kind not in POSITION_TABLES or (kind != "opt" and _CUTS_TO_TOKENIZER.fullmatch(run.job.program.get(""))):
            return
        if model.positions.origin == "written" or not model.pretrained.get(True):
            return
    is_full = has_megatron_shape(run) or (run.data.varying.firm and not run.data.varying.value)
    yield Finding(
        f"rows of {'' if is_full else 'up to '}{length} tokens, for a model with {model.positions} positions",
        at=[length, model.positions],
        help=length.set_to(model.positions.value),
        severity=None if is_full else "warning",
    )


@rule("warning")
def longer_than_trained_context(run: Run) -> Findings:
    """Rows may be longer than the model was trained on, and its rotary positions are not scaled.

    Nothing raises, but the model predicts badly past its context until it has had much training there. Up to twice the
    context this is a note, since working recipes often set such a limit over short data.

    Example, bad (-) and good (+):

    ```diff sft.yaml
      model_name_or_path: meta-llama/Llama-2-7b-hf
      finetuning_type: lora
      do_train: true
      cutoff_len: 16384
    + rope_scaling: linear
    ```

        preflight check sft.yaml --target none

    Sources:
    - LLaMA-Factory, `model/model_utils/rope.py`; Axolotl, `loaders/model.py`, which raises the limit without scaling.
    - litgpt, `config.py`: each model's `block_size`.
    """
    model, length = run.model, run.data.seq_len
    if not (length.firm and model.architecture.known and length.value > model.positions.get(length.value)):
        return
    if model.architecture.value in POSITION_TABLES or has_key(run.keys(run.dialect), _SCALING):
        return
    if model.pretrained.get(True):
        yield Finding(
            f"rows of up to {length} tokens, for a model trained on {model.positions}",
            at=[length, model.name],
            help=f"{length.set_to(model.positions.value)}, or scale the rotary positions",
            severity=None if length.value > _FAR_BEYOND * model.positions.value else "note",
        )


@rule("error")
def heads_do_not_divide(run: Run) -> Findings:
    """The width is cut evenly into heads, and the heads into groups that share keys, so each must divide.

    In a trainer whose code is unknown this is a warning: its heads may have a width of their own. It is still an
    error under the names of torch's own arguments, `nhead`, or `embed_dim` with `num_heads`.

    Example, bad (-) and good (+):

    ```diff pretrain.sh
      python pretrain_gpt.py --num-layers 12 --hidden-size 1024 \\
    -   --num-attention-heads 12 \\
    +   --num-attention-heads 16 \\
        --micro-batch-size 4 --seq-length 1024 --train-iters 1000 --lr 3e-4
    ```

        preflight check pretrain.sh --target none

    Sources:
    - Megatron-LM, `training/arguments.py`; nanotron, `config/config.py`; PyTorch, `nn.MultiheadAttention`.
    """
    model = run.model
    if model.layers.origin == "assumed":  # Mamba, say, which leaves its heads unused
        return
    has_own_width = model.head_dim.origin == "written" or (
        run.dialect in run.configs and has_key(run.keys(run.dialect), _OWN_HEAD_WIDTH)
    )
    if not has_own_width and _is_spelled_out(model.hidden, model.heads) and model.hidden.value % model.heads.value:
        refuses = run.dialect != "generic" or has_megatron_shape(run) or _is_torch_attention(run)
        yield Finding(
            f"a width of {model.hidden} does not divide into {model.heads} heads",
            at=[model.heads, model.hidden],
            help=f"set {model.heads.spelling} to a divisor of {model.hidden}",
            severity=None if refuses else "warning",
        )
    if _is_spelled_out(model.heads, model.kv_heads) and model.heads.value % model.kv_heads.value:
        yield Finding(
            f"{model.heads} heads do not divide among {model.kv_heads} key and value heads",
            at=[model.kv_heads, model.heads],
            help=f"set {model.kv_heads.spelling} to a divisor of {model.heads}",
        )


@rule("error")
def more_active_experts_than_experts(run: Run) -> Findings:
    """The router is to pick more experts for a token than the layer has, and its top-k raises in the first step.

    Example, bad (-) and good (+):

    ```diff moe.yaml
      model:
        n_layers: 8
        d_model: 512
        n_heads: 8
        num_experts: 4
    -   moe_top_k: 8
    +   moe_top_k: 2
      train: {lr: 3.0e-4, batch_size: 8, max_steps: 1000}
    ```

        preflight check moe.yaml --target none

    Sources:
    - transformers, `models/mixtral/modeling_mixtral.py`: `torch.topk` over the experts.
    """
    experts, active = run.model.experts, run.model.active_experts
    if _is_spelled_out(experts, active) and 1 < experts.value < active.value:
        yield Finding(
            f"each token is to use {active} of {experts} experts",
            at=[active, experts],
            help=f"set {active.spelling} to {experts} or fewer",
        )


@rule("warning")
def vocabulary_below_tokenizer(run: Run) -> Findings:
    """The tokenizer has more tokens than the model has embeddings, so a high token is an index out of range.

    The tokenizer's size is taken from the catalogue, whose figures may be padded, so a gap under 2% is passed over.

    Example, bad (-) and good (+):

    ```diff pretrain.yaml
      tokenizer: {tokenizer_name_or_path: meta-llama/Llama-3.1-8B}
      model:
        n_layers: 8
        d_model: 512
        n_heads: 8
    -   vocab_size: 32000
    +   vocab_size: 128256
      train: {lr: 3.0e-4, batch_size: 8, max_steps: 1000}
    ```

        preflight check pretrain.yaml --target none

    Sources:
    - nanotron, `run_train.py`: it asserts this, after the model is built.
    """
    vocab = run.model.vocab
    if vocab.origin != "written":
        return
    tokenizer = run.keys(run.dialect).get(
        "tokenizer.tokenizer_name_or_path tokenizer.name tokenizer.identifier tokenizer_name_or_path tokenizer_name "
        "tokenizer_model data.tokenizer tokenizer",
        str,
    )
    known = find_model(tokenizer.get(""))
    if known and known.certain and vocab.value < 0.98 * known.shape.vocab:
        yield Finding(
            f"a vocabulary of {vocab}, for a tokenizer with about {known.shape.vocab:,} tokens",
            at=[vocab, tokenizer],
            help=vocab.set_to(known.shape.vocab),
        )
