"""DDP, FSDP and DeepSpeed, and the settings that they do not go with."""

from preflight import Finding, Findings, Machine, Run, rule
from preflight.core import values
from preflight_rules.model.loading import is_stock_program, loader_keys
from preflight_rules.trainer_keys import on_the_trainer

_SPREADING_MAPS = ("auto", "balanced", "balanced_low_0", "sequential")
_NOT_WITH_ZERO_3 = {
    "hf": "auto_find_batch_size",
    "axolotl": "auto_find_batch_size",
    "llamafactory": "auto_find_batch_size pure_bf16 use_unsloth predict_with_generate pissa_init use_kt",
}


def is_given(raw: object) -> bool:
    return bool(raw) and str(raw).lower() not in ("false", "none", "no")


def is_distributed(run: Run) -> bool:
    """Axolotl's and LLaMA-Factory's commands start a process for each GPU themselves."""
    parallel = run.parallel
    if parallel.processes.known:
        return parallel.processes.value * parallel.nodes.get(1) > 1
    return run.dialect in ("axolotl", "llamafactory") and parallel.gpus.get(1) > 1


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
    keys = on_the_trainer(run)
    deepspeed, fsdp = keys.get("deepspeed", is_given), keys.get("fsdp", is_given)
    if deepspeed.get(False) and fsdp.get(False):
        yield Finding(
            "both DeepSpeed and FSDP are switched on",
            at=[fsdp, deepspeed],
            help=f"remove {fsdp.spelling} or {deepspeed.spelling}",
        )


@rule("error")
def option_not_with_zero3(run: Run, machine: Machine) -> Findings:
    """The trainer refuses this option when ZeRO stage 3 shards the weights.

    transformers before 4.51 refuses `low_cpu_mem_usage` too, and TRL before 0.29 `precompute_ref_log_probs`. From
    there to 1.8 TRL takes that and may crash, which is a warning.

    Example, bad (-) and good (+):

    ```diff sft.yaml
      model_name_or_path: Qwen/Qwen2.5-7B
      learning_rate: 2.0e-5
      deepspeed: {zero_optimization: {stage: 3}}
    - auto_find_batch_size: true
    ```

        preflight check sft.yaml --target none

    Sources:
    - transformers, `trainer.py`; LLaMA-Factory, `hparams/parser.py`; TRL, `trainer/dpo_trainer.py`.
    - https://github.com/huggingface/trl/pull/6403
    """
    keys, stage = on_the_trainer(run), run.parallel.zero_stage
    if stage.get(0) != 3:
        return
    # A project's script may withhold `low_cpu_mem_usage`, as LLaMA-Factory does.
    refuses_lazy_loading = run.dialect == "hf" and (machine.packages.release("transformers") or (5,)) < (4, 51)
    refused = dict.fromkeys(_NOT_WITH_ZERO_3[run.dialect].split(), True)  # each with whether that is certain
    if refuses_lazy_loading:
        refused["low_cpu_mem_usage"] = run.lora.rank.origin != "assumed"
    if run.dialect == "hf" and (trl := machine.packages.release("trl")) and trl < (1, 9):
        refused["precompute_ref_log_probs"] = trl < (0, 29)
    for key, is_certain in refused.items():
        if (option := keys.get(key, values.flag)).get(False):
            yield Finding(
                f"{option.spelling} does not work with ZeRO-3",
                at=[option, stage, keys.get("deepspeed")],
                help=f"{option.set_to(False)}, or {stage.set_to(2)}",
                severity=None if is_certain else "warning",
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
            section = keys.document.find(block)
            yield Finding(
                f"`{block}` is outside `zero_optimization`",
                at=[section.key_span if section else None, outside],
                help="move it into `zero_optimization`",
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
    keys = loader_keys(run)
    spread = keys.get("device_map model_init_kwargs.device_map model.device_map", str)
    written = getattr(keys.document.find(spread.name), "value", None)  # as a fact, `auto` is unknown
    # Axolotl replaces the map in a distributed run, and ms-swift spreads each process over GPUs of its own.
    if run.dialect == "axolotl" or "swift" in run.job.program.get("") or written not in _SPREADING_MAPS:
        return
    if run.parallel.zero_stage.get(0) == 3 or is_distributed(run):
        yield Finding(
            f"{spread.spelling} is {written} in a distributed run",
            at=[spread, run.parallel.processes, run.parallel.zero_stage],
            help=f"remove {spread.spelling}, or start a single process",
            severity=None if is_stock_program(run) or "model_init_kwargs" in spread.spelling else "warning",
        )
