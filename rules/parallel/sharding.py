"""DDP, FSDP and DeepSpeed, and the settings that they do not go with."""

import re

from preflight import Fact, Finding, Findings, Machine, Run, rule
from preflight.core import values
from preflight.core.fix import Fix, SetValue
from preflight_rules.model.loading import is_stock_program, trainer_keys

_TRAINERS = ("hf", "axolotl", "llamafactory")
_SPREADING_MAPS = ("auto", "balanced", "balanced_low_0", "sequential")
_OWN_WAYS = ("use_unsloth", "use_unsloth_gc", "ddp_static_graph", "activation_offloading")
_NOT_WITH_ZERO_3 = {
    "hf": "auto_find_batch_size",
    "axolotl": "auto_find_batch_size",
    "llamafactory": "auto_find_batch_size pure_bf16 use_unsloth predict_with_generate pissa_init use_kt",
}


def _is_given(raw: object) -> bool:
    return bool(raw) and str(raw).lower() not in ("false", "none", "no")


def _is_distributed(run: Run) -> bool:
    """Axolotl's and LLaMA-Factory's commands start a process for each GPU themselves."""
    parallel = run.parallel
    if parallel.processes.known:
        return parallel.processes.value * parallel.nodes.get(1) > 1
    return run.dialect in ("axolotl", "llamafactory") and parallel.gpus.get(1) > 1


def _reentrant(run: Run, machine: Machine) -> Fact[bool]:
    """Whether checkpointing is re-entrant, with each framework's default."""
    keys = run.keys(*_TRAINERS)
    if run.dialect == "llamafactory":
        return keys.get("use_reentrant_gc", values.flag, True)
    options = keys.get("gradient_checkpointing_kwargs", str)
    stated = keys.get("gradient_checkpointing_kwargs.use_reentrant use_reentrant", values.flag)
    if stated.known or options.span:
        return (
            stated
            if stated.known
            else keys.get("gradient_checkpointing_kwargs", lambda raw: "true" in str(raw).lower())
        )
    if run.dialect == "axolotl":
        is_overruled = re.search(r"gemma-?4", run.model.name.get("").lower())
        usual = not (is_overruled or keys.get("rl unfrozen_parameters").get(None))
    else:  # TRL has switched it off for some time, and transformers since 5
        usual = (machine.packages.release("transformers") or (5,)) < (5,) and not is_stock_program(run)
    return keys.get("gradient_checkpointing_kwargs.use_reentrant", values.flag, usual)


@rule("error")
def deepspeed_with_fsdp(run: Run) -> Findings:
    """DeepSpeed and FSDP each take over the model's weights, and the Trainer raises when both are on.

    Example, bad (-) and good (+):

    ```diff sft.yaml
      model_name_or_path: Qwen/Qwen2.5-7B
      learning_rate: 2.0e-5
      deepspeed: {zero_optimization: {stage: 3}}
    - fsdp: full_shard auto_wrap
    ```

        preflight check sft.yaml --target none

    Sources:
    - transformers, `trainer.py`; Axolotl, `utils/schemas/validation.py`.
    """
    keys = run.keys(*_TRAINERS)
    deepspeed, fsdp = keys.get("deepspeed", _is_given), keys.get("fsdp", _is_given)
    if deepspeed.get(False) and fsdp.get(False):
        yield Finding(
            "both DeepSpeed and FSDP are switched on",
            at=[fsdp, deepspeed],
            help=f"remove {fsdp.spelling} or {deepspeed.spelling}",
        )


@rule("error")
def checkpointing_twice_under_fsdp(run: Run, machine: Machine) -> Findings:
    """The Trainer raises when FSDP's activation checkpointing and its own are both on.

    Example, bad (-) and good (+):

    ```diff sft.yaml
      model_name_or_path: Qwen/Qwen2.5-7B
      learning_rate: 2.0e-5
      fsdp: full_shard auto_wrap
      fsdp_config: {activation_checkpointing: true}
    - gradient_checkpointing: true
    + gradient_checkpointing: false
    ```

        preflight check sft.yaml --target none

    Sources:
    - transformers, `trainer.py`: `create_accelerator_and_postprocess`.
    """
    if not run.parallel.fsdp.get(False):
        return
    keys = run.keys("hf")
    spellings = "fsdp_config.activation_checkpointing fsdp_config.fsdp_activation_checkpointing"
    inner = keys.get(spellings, values.flag)
    if not inner.known and "accelerate" in run.configs:
        inner = run.keys("accelerate").get(f"fsdp_activation_checkpointing {spellings}", values.flag)
    by_trl = is_stock_program(run) and (machine.packages.release("trl") or (0,)) >= (0, 23)
    own = keys.get("gradient_checkpointing", _is_given, by_trl)
    if inner.get(False) and own.value:
        yield Finding(
            "activation checkpointing is on in both FSDP and the Trainer",
            at=[own, inner],
            help=own.set_to(False),
            fix=Fix(SetValue(own, False), safe=True),
        )


@rule("error")
def option_not_with_zero3(run: Run) -> Findings:
    """The trainer refuses this option when ZeRO stage 3 shards the weights.

    Example, bad (-) and good (+):

    ```diff sft.yaml
      model_name_or_path: Qwen/Qwen2.5-7B
      learning_rate: 2.0e-5
      deepspeed: {zero_optimization: {stage: 3}}
    - auto_find_batch_size: true
    ```

        preflight check sft.yaml --target none

    Sources:
    - transformers, `trainer.py`; LLaMA-Factory, `hparams/parser.py`.
    """
    keys, stage = run.keys(*_TRAINERS), run.parallel.zero_stage
    if stage.get(0) != 3:
        return
    for key in _NOT_WITH_ZERO_3[run.dialect].split():
        if (option := keys.get(key, values.flag)).get(False):
            yield Finding(
                f"{option.spelling} does not work with ZeRO-3",
                at=[option, stage, keys.get("deepspeed")],
                help=f"{option.set_to(False)}, or {stage.set_to(2)}",
            )


@rule("warning")
def offload_ignored(run: Run) -> Findings:
    """DeepSpeed does not do this offload and does not say so, so the memory that it was to free stays on the GPU.

    Weights are offloaded only at ZeRO stage 3, the optimizer from stage 1, and both only inside `zero_optimization`.
    Where the optimizer is offloaded all the same, it is a note: many working files carry both blocks at stage 2.

    Example, bad (-) and good (+):

    ```diff ds.json
      {"train_micro_batch_size_per_gpu": 1, "zero_optimization": {
    -   "stage": 2,
    +   "stage": 3,
        "offload_param": {"device": "cpu"}}}
    ```

        preflight check ds.json --target none

    Sources:
    - DeepSpeed, `runtime/engine.py`: `_configure_zero_optimizer`.
    """
    keys, stage = run.keys("deepspeed", "accelerate"), run.parallel.zero_stage
    for block, least in (("offload_param", 3), ("offload_optimizer", 1)):
        inside, outside = (
            keys.get(spellings, lambda raw: raw in ("cpu", "nvme"))
            for spellings in (f"zero_optimization.{block}.device deepspeed_config.{block}_device", f"{block}.device")
        )
        if outside.get(False) and not inside.get(False):
            yield Finding(
                f"`{block}` is outside `zero_optimization`", at=[outside], help="move it into `zero_optimization`"
            )
        elif inside.get(False) and stage.get(least) < least:
            yield Finding(
                f"{inside.spelling} does nothing at ZeRO stage {stage}",
                at=[inside, stage],
                help=f"{stage.set_to(least)}, or remove `{block}`",
                severity="note" if stage.value and run.memory.offload.get(False) else None,
            )


@rule("error")
def device_map_in_distributed_run(run: Run) -> Findings:
    """A `device_map` such as `auto` spreads each process's model over all the GPUs, which accelerate refuses.

    ZeRO-3 refuses any map. Where a script of unknown code takes the key this is a warning, since many replace the map
    when they are launched on several GPUs.

    Example, bad (-) and good (+):

    ```diff train.sh
      torchrun --nproc_per_node 4 -m trl.scripts.sft --model_name_or_path Qwen/Qwen2.5-7B \\
    -   --device_map auto \\
        --learning_rate 2e-5
    ```

        preflight check train.sh --target none

    Sources:
    - accelerate, `accelerator.py`: `verify_device_map`; transformers, `integrations/accelerate.py`.
    """
    keys = trainer_keys(run)
    spread = keys.get("device_map model_init_kwargs.device_map model.device_map", str)
    written = getattr(keys.document.find(spread.name), "value", None)  # as a fact, `auto` is unknown
    # Axolotl replaces the map in a distributed run, and ms-swift spreads each process over GPUs of its own.
    if run.dialect == "axolotl" or "swift" in run.job.program.get("") or written not in _SPREADING_MAPS:
        return
    if run.parallel.zero_stage.get(0) == 3 or _is_distributed(run):
        yield Finding(
            f"{spread.spelling} is {written} in a distributed run",
            at=[spread, run.parallel.processes, run.parallel.zero_stage],
            help=f"remove {spread.spelling}, or start a single process",
            severity=None if is_stock_program(run) or "model_init_kwargs" in spread.spelling else "warning",
        )


@rule("error")
def reentrant_checkpointing_with_ddp(run: Run, machine: Machine) -> Findings:
    """DDP's search for unused parameters misses those under re-entrant checkpointing, so backward raises.

    The message is "Expected to mark a variable ready only once". The Trainer switches the search on by itself for a
    PEFT model; a script may switch it off in code, so that case is a warning.

    Example, bad (-) and good (+):

    ```diff train.sh
      torchrun --nproc_per_node 4 train.py --model_name_or_path Qwen/Qwen2.5-7B --learning_rate 2e-5 \\
        --gradient_checkpointing True --gradient_checkpointing_kwargs '{"use_reentrant": true}' \\
    -   --ddp_find_unused_parameters True
    +   --ddp_find_unused_parameters False
    ```

        preflight check train.sh --target none

    Sources:
    - https://github.com/pytorch/pytorch/issues/24005 and https://github.com/huggingface/peft/issues/313
    - transformers, `trainer.py`: the default of `find_unused_parameters`.
    """
    keys, parallel, checkpointing = run.keys(*_TRAINERS), run.parallel, run.memory.checkpointing
    if not (checkpointing.firm and checkpointing.value and _is_distributed(run)):
        return
    if parallel.zero_stage.known or parallel.fsdp.get(False) or not parallel.sharding.known:
        return
    if keys.get("deepspeed", _is_given).get(False) or any(keys.get(key, _is_given).get(False) for key in _OWN_WAYS):
        return
    by_default = run.dialect == "hf" and run.lora.rank.firm and bool(run.lora.rank.value)
    searches = keys.get(
        "ddp_find_unused_parameters", values.flag, by_default and "swift" not in run.job.program.get("")
    )
    if searches.value and (reentrant := _reentrant(run, machine)).get(False):
        yield Finding(
            "DDP searches for unused parameters while checkpointing is re-entrant",
            at=[searches, reentrant, checkpointing],
            help=f"{searches.set_to(False)}, or {reentrant.set_to(False)}",
            severity=None if searches.span or is_stock_program(run) else "warning",
        )


@rule("error")
def reentrant_checkpointing_with_frozen_layers(run: Run) -> Findings:
    """Re-entrant checkpointing gives a layer no gradients when its input needs none, as after frozen embeddings.

    Axolotl refuses it beside `unfrozen_parameters`.

    Example, bad (-) and good (+):

    ```diff axolotl.yml
      base_model: Qwen/Qwen2.5-7B
      sequence_len: 1024
      micro_batch_size: 1
      unfrozen_parameters: [lm_head.weight]
      gradient_checkpointing: true
      gradient_checkpointing_kwargs:
    -   use_reentrant: true
    +   use_reentrant: false
    ```

        preflight check axolotl.yml --target none

    Sources:
    - Axolotl, `utils/schemas/validation.py`: `check_use_reentrant_mismatch`.
    """
    keys = run.keys("axolotl")
    unfrozen = keys.get("unfrozen_parameters", bool)
    reentrant = keys.get("gradient_checkpointing_kwargs.use_reentrant", values.flag)
    if unfrozen.get(False) and reentrant.get(False):
        yield Finding(
            "checkpointing is re-entrant in a partly frozen model",
            at=[reentrant, unfrozen],
            help=reentrant.set_to(False),
            fix=Fix(SetValue(reentrant, False), safe=True),
        )
