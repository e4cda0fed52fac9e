"""TRL, and the Trainer under it."""

import re

from preflight import Finding, Findings, Machine, Run, rule
from preflight.core import values
from preflight.core.fact import UnknownFactError
from preflight.core.units import plural
from preflight_rules.conflicts import ABOVE_ONE, Conflict, Setting, conflicts, off, on
from preflight_rules.model.loading import is_stock_program
from preflight_rules.parallel.sharding import is_distributed
from preflight_rules.trainer_keys import glance, is_grpo, lowered, trainer

_LAYERWISE = Setting("optim", r"(galore|apollo)_\w+_layerwise")
_NO_REFERENCE = "this run keeps no reference model to synchronise"
_TRAINING = (
    Conflict(
        (Setting("optim", r"(galore|apollo)_\w+"), off("optim_target_modules")),
        "this optimizer needs to be told which modules to project",
        "set `optim_target_modules`, for one to all-linear",
    ),
    Conflict(
        (on("steps_per_generation"), on("generation_batch_size")),
        "the generation batch is given both in steps and in rows",
        "remove `steps_per_generation`",
    ),
    Conflict(
        (Setting("gradient_accumulation_steps", ABOVE_ONE), _LAYERWISE),
        "a layer-wise optimizer steps in the backward pass, and cannot accumulate",
        "set `gradient_accumulation_steps` to 1",
    ),
    Conflict(
        (on("fp16_full_eval"), on("bf16_full_eval")),
        "evaluation is to be in both fp16 and bf16",
        "remove `fp16_full_eval`",
    ),
    Conflict(
        (on("sync_ref_model"), on("precompute_ref_log_probs")),
        "a reference model that changes cannot have its probabilities worked out beforehand",
        "remove `precompute_ref_log_probs`",
    ),
)
_DISTRIBUTED = (
    Conflict((_LAYERWISE,), "a layer-wise optimizer trains on one GPU only", "drop `_layerwise` from its name"),
)
_BY_TRL_COMMAND = {
    "dpo": (Conflict((on("sync_ref_model"), on("use_peft")), _NO_REFERENCE, "remove `sync_ref_model`", "0.29"),),
    "grpo": (
        Conflict((on("sync_ref_model"), on("use_peft")), _NO_REFERENCE, "remove `sync_ref_model`", "0.28"),
        Conflict(
            (on("sync_ref_model"), Setting("beta", r"0(\.0*)?", "0")),
            _NO_REFERENCE,
            "set `beta` above 0, or remove `sync_ref_model`",
            "0.28",
        ),
        Conflict((on("auto_find_batch_size"),), "GRPO's batch cannot shrink", "remove `auto_find_batch_size`", "1.9"),
    ),
}


@rule("error")
def trainer_training_conflict(run: Run, machine: Machine) -> Findings:
    """The Trainer, or one of TRL's trainers, refuses these settings of the optimizer, the batch or the reference model.

    KTO estimates its reference point from the other rows of a forward pass, so it refuses a pass of one row.

    Example, bad (-) and good (+):

    ```diff train.sh
      trl kto --model_name_or_path Qwen/Qwen2.5-0.5B --learning_rate 5e-7 \\
    -   --per_device_train_batch_size 1 --gradient_accumulation_steps 16
    +   --per_device_train_batch_size 4 --gradient_accumulation_steps 4
    ```

        preflight check train.sh --target none

    Sources:
    - transformers, `trainer_optimizer.py` and `training_args.py`.
    - trl 0.11 to 1.20, the configs and trainers of KTO, DPO and GRPO.
    """
    keys, program = trainer(run), run.job.program.get("")
    if run.dialect == "hf":
        yield from conflicts(keys, _TRAINING)
        if "layerwise" in glance(keys.get("optim", lowered), "") and is_distributed(run):
            yield from conflicts(keys, _DISTRIBUTED)
        if is_stock_program(run):
            table = _BY_TRL_COMMAND.get(program.replace(" ", ".").rpartition(".")[2], ())
            yield from conflicts(keys, table, machine.packages.release("trl"))
    is_kto = run.dialect == "hf" and re.search(r"(?<![a-z])kto(\.py)?$", program)
    if is_kto and keys.get("loss_type", lowered).get("kto") == "kto":
        micro = keys.get("per_device_train_batch_size", values.count)
        if micro.get(0) == 1:
            yield Finding("KTO needs more than one row in a forward pass", at=[micro], help=micro.set_to(4))


@rule("error")
def no_gpu_left_for_vllm(run: Run, machine: Machine) -> Findings:
    """GRPO in TRL 0.14 and 0.15 gives vLLM the GPU after the last training process's, and raises where there is none.

    0.15 shares the GPU of a machine that has only one. It is a warning for a script that may have its own trainer.

    Example, bad (-) and good (+):

    ```diff train.sh
    - accelerate launch --num_processes 4 \\
    + accelerate launch --num_processes 3 \\
        -m trl.scripts.grpo --model_name_or_path Qwen/Qwen2.5-0.5B --learning_rate 1e-6 --use_vllm
    ```

        preflight check train.sh --target 4xH100 --set packages.trl=0.15.2

    Sources:
    - TRL 0.14 and 0.15, `trainer/grpo_trainer.py`.
    """
    keys, trl = run.keys("hf"), machine.packages.release("trl") or ()
    generates, processes = keys.get("use_vllm", values.flag), run.parallel.processes
    if not ((0, 14) <= trl < (0, 16) and generates.get(False) and is_grpo(run)):
        return
    if not machine.final:
        raise UnknownFactError("machine.gpus")
    device, cards = keys.get("vllm_device", lowered, "auto"), len(machine.gpus.value)
    written = keys.document.find("vllm_device")  # as a fact, auto is unknown
    if (written.value if written else device.value) == "auto":
        if not cards or (cards == 1 and trl >= (0, 15)):
            return
        total = run.keys("accelerate").get("num_processes", values.count) if "accelerate" in run.configs else None
        processes, nodes = (total, 1) if total is not None and total.known else (processes, run.parallel.nodes.get(1))
        index = 1 if cards == 1 else processes.value * nodes
    else:
        index = int(match[1]) if (match := re.fullmatch(r"cuda:(\d{1,4})", device.value)) else -1
    if index >= cards:
        yield Finding(
            f"vLLM is to run on cuda:{index}, and the job sees {plural(cards, 'GPU')}",
            at=[generates, device, processes, machine.gpus],
            help=device.set_to("cuda:0")
            if cards == 1
            else f"start {cards - 1} processes, and leave it cuda:{cards - 1}",
            severity=None if is_stock_program(run) or not run.job.program.known else "warning",
        )


@rule("warning")
def prompt_longer_than_row(run: Run) -> Findings:
    """A prompt may be longer than the whole row, so a long one leaves no answer to learn from, or is refused.

    Example, bad (-) and good (+):

    ```diff dpo.yaml
      model_name_or_path: Qwen/Qwen2.5-0.5B
      learning_rate: 5.0e-7
      max_prompt_length: 1024
    - max_length: 512
    + max_length: 2048
    ```

        preflight check dpo.yaml --target none

    Sources:
    - https://github.com/unslothai/unsloth/issues/2666
    """
    keys = trainer(run)
    prompt, row = keys.get("max_prompt_length", values.count), keys.get("max_length max_seq_length", values.count)
    if row.known and prompt.get(0) > row.value:
        message = f"a prompt may have {prompt} tokens, and a whole row {row}"
        yield Finding(message, at=[prompt, row], help=f"raise {row.spelling}, or lower {prompt.spelling}")
