"""The ways to shrink a run, each from its mildest step to its strongest, in the user's own keys."""

from collections.abc import Iterator
from itertools import takewhile

from preflight.core.records import dataclass
from preflight.core.run import Run
from preflight.estimate.workload import ALL_TARGETS

_SHORTEST_ROW = 512  # tokens
_ADVISED_RANK = 16
_MOST_PASSES = 4096

# For each switch, the advice in plain words and in each dialect's keys. None where the framework has no such thing.
_ADVICE: dict[str, dict[str, str | None]] = {
    "checkpointing": {
        "": "turn on activation checkpointing",
        "llamafactory": "set `disable_gradient_checkpointing` to false",
        "torchtitan": "set `activation_checkpoint.mode` to full",
        "litgpt": None,
    },
    "fused": {
        "": "use the fused form of AdamW",
        "hf llamafactory": "set `optim` to adamw_torch_fused",
        "axolotl": "set `optimizer` to adamw_torch_fused",
        "torchtune": "set `optimizer.fused` to true",
        "litgpt": "set `optimizer.init_args.fused` to true",
        "torchtitan": "set `optimizer.implementation` to fused",
        "nanotron": "set `optimizer.optimizer_factory.torch_adam_is_fused` to true",
        "prime": None,
    },
    "chunked": {
        "": "take the loss in chunks",
        "hf": "set `use_liger_kernel` to true",
        "axolotl": "set `chunked_cross_entropy` to true",
        "llamafactory": "set `enable_liger_kernel` to true",
        "torchtune": "set `loss._component_` to torchtune.modules.loss.LinearCrossEntropyLoss",
        "prime": "set `train.fused_linear_ce` to true",
        "litgpt torchtitan nanotron": None,
    },
    "sharding": {
        "": "shard the weights across the GPUs (FSDP or ZeRO-3)",
        "torchtitan": "set `parallelism.fsdp_reshard_after_forward` to always",
        "torchtune": "set `fsdp_reshard_after_forward` to true",
        "prime": "set `train.reshard_after_forward` to true",
        "nanotron": None,
    },
    "8-bit": {
        "": "use an 8-bit AdamW",
        "hf llamafactory": "set `optim` to adamw_bnb_8bit",
        "axolotl": "set `optimizer` to adamw_bnb_8bit",
        "torchtune": "set `optimizer._component_` to bitsandbytes.optim.AdamW8bit",
        "litgpt torchtitan nanotron prime": None,
    },
    "lora": {
        "": None,
        "hf": f"set `use_peft` to true and `lora_r` to {_ADVISED_RANK}",
        "axolotl": f"set `adapter` to lora, `lora_r` to {_ADVISED_RANK} and `lora_target_linear` to true",
        "llamafactory": f"set `finetuning_type` to lora and `lora_rank` to {_ADVISED_RANK}",
        "torchtune": "use the model's `lora_` builder and a LoRA recipe",
        "litgpt": "use `litgpt finetune_lora`",
    },
    "4-bit": {
        "": "load the frozen weights in 4 bits",
        "hf": "set `load_in_4bit` to true",
        "axolotl": "set `adapter` to qlora and `load_in_4bit` to true",
        "llamafactory": "set `quantization_bit` to 4",
        "torchtune": "set `model.quantize_base` to true",
        "litgpt": "set `quantize` to bnb.nf4",
    },
}
_ADAPT_ALL = ("axolotl", "llamafactory")  # as advised, they adapt every matrix and load the rest in 16 bits


@dataclass(frozen=True)
class Step:
    advice: str
    changes: dict[str, object]


@dataclass(frozen=True)
class Lever:
    steps: tuple[Step, ...]
    same_training: bool  # it keeps the effective batch and the numerics


def levers(run: Run) -> list[Lever]:
    """The least costly first."""
    smaller, keeps_batch = _smaller_batches(run)
    found = [Lever(smaller, keeps_batch)]
    if run.model.transformer.get(True):
        found += [Lever(steps, same_training=True) for steps in _savings(run)]
        found += [Lever(steps, same_training=False) for steps in _compromises(run)]
    return [lever for lever in found if lever.steps]


def _switch(run: Run, name: str, changes: dict[str, object], otherwise: str = "") -> tuple[Step, ...]:
    own = (advice for dialects, advice in _ADVICE[name].items() if run.dialect in dialects.split())
    advice = next(own, otherwise or _ADVICE[name][""])
    return (Step(advice, changes),) if advice else ()


def _smaller_batches(run: Run) -> tuple[tuple[Step, ...], bool]:
    """And whether more passes make up for them."""
    batch, passes = run.batch, run.batch.accumulation
    rows = next((fact for fact in batch.forward_pass if fact.get(None)), None)
    if rows is None:
        return (), False
    # A step in the backward pass leaves no gradients to accumulate.
    can_accumulate = passes.known and not run.optim.in_backward.get(False)
    is_automatic = passes.known and any(fact.key and fact.known for fact in (batch.total, batch.per_node))
    is_automatic = is_automatic or not run.model.transformer.get(True)
    keeps_batch = can_accumulate and (is_automatic or bool(passes.key))
    value, least = rows.value or 0, run.data.seq_len.get(1) if rows is batch.token_budget else 1
    divisors = (factor for factor in range(2, _MOST_PASSES + 1) if value % factor == 0)
    halvings = (2**power for power in range(1, _MOST_PASSES.bit_length()))
    steps = []
    for factor in takewhile(lambda factor: value // factor >= least, divisors if keeps_batch else halvings):
        advice = rows.set_to(value // factor)
        changes: dict[str, object] = {rows.name: value // factor}
        if keeps_batch:
            changes[passes.name] = passes.value * factor
            advice += "" if is_automatic else f" and {passes.spelling} to {passes.value * factor}"
        steps.append(Step(advice, changes))
    return tuple(steps), keeps_batch


def _savings(run: Run) -> Iterator[tuple[Step, ...]]:
    memory, optim, parallel, backend = run.memory, run.optim, run.parallel, run.attention.backend
    if optim.name.get("") == "adamw" and not (optim.fused.get(True) or optim.paged.get(False)):
        yield _switch(run, "fused", {"optim.fused": True})
    if backend.get("") == "eager" and backend.key:
        yield (Step(backend.set_to("sdpa"), {backend.name: "sdpa"}),)
    if not (memory.chunked_loss.get(False) or (run.dialect == "torchtune" and memory.reference_model.get(False))):
        liger = {"memory.compiled": True} if run.dialect in ("hf", "llamafactory") else {}
        yield _switch(run, "chunked", {"memory.chunked_loss": True, **liger})
    switch = memory.checkpointing
    if not switch.get(False) or memory.recomputed.get(1) < 1:
        changes = {switch.name: True, "memory.recomputed": 1.0, "memory.by_operator": False}
        yield _switch(run, "checkpointing", dict(changes), switch.set_to(True) if switch.key else "")
    if parallel.gpus.get(1) > 1 and (sharding := parallel.sharding).get("none") != "full":
        full: dict[str, object] = {sharding.name: "full"}
        is_stage = (sharding.key or "").endswith("stage") and parallel.engine.get("") == "deepspeed"
        yield (Step(sharding.set_to(3), full),) if is_stage else _switch(run, "sharding", full)


def _compromises(run: Run) -> Iterator[tuple[Step, ...]]:
    adapted, is_pretrained = run.lora.rank.get(None), run.model.pretrained.get(False)
    if run.optim.name.get("") == "adamw" and not adapted and run.parallel.engine.get("none") != "deepspeed":
        yield _switch(run, "8-bit", {"optim.name": "adamw-8bit"})
    length = run.data.seq_len
    if length.key and length.known and not run.batch.token_budget.get(None):
        halves = (length.value >> shift for shift in (1, 2, 3))
        yield tuple(Step(length.set_to(half), {length.name: half}) for half in halves if half >= _SHORTEST_ROW)
    four_bits = () if run.model.quantized_bits.get(None) else _switch(run, "4-bit", {"model.quantized_bits": 4})
    if adapted:
        yield four_bits
    elif is_pretrained and run.lora.rank.known:  # or it may be on already
        changes: dict[str, object] = {"lora.rank": _ADVISED_RANK}
        if run.dialect in _ADAPT_ALL:
            changes |= {"lora.targets": ALL_TARGETS, "precision.weights": run.precision.compute.get("bf16")}
        lora = _switch(run, "lora", changes)
        both = (Step(f"{a.advice}; {b.advice}", a.changes | b.changes) for a in lora for b in four_bits)
        yield (*lora, *both)
