"""Activation checkpointing beside DDP and FSDP."""

import re

from preflight import Fact, Finding, Findings, Machine, Run, rule
from preflight.core import values
from preflight.core.fix import Fix, SetValue
from preflight.core.lazy import regex
from preflight.core.run import ON_THE_TRAINER
from preflight_rules.model.loading import is_stock_program
from preflight_rules.parallel.sharding import is_distributed, is_given
from preflight_rules.software import is_before
from preflight_rules.trainer_keys import glance, is_grpo, on_the_trainer

_OWN_WAYS = ("use_unsloth", "use_unsloth_gc", "ddp_static_graph", "activation_offloading")
_TRL_SCRIPTS = regex(r"(.*/)?(trl|examples)/scripts/(sft|dpo|grpo|kto)\.py")


def _runs_trl(run: Run) -> bool:
    """Its command, or one of the scripts of its repository, which take `use_peft`."""
    if is_stock_program(run):
        return True
    return run.keys(run.dialect).document.has("use_peft") and bool(_TRL_SCRIPTS.fullmatch(run.job.program.get("")))


def _reentrant(run: Run, machine: Machine) -> Fact[bool]:
    """Whether checkpointing is re-entrant, with each framework's default."""
    keys = run.keys(*ON_THE_TRAINER)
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
    else:  # TRL switches it off from 0.27, and transformers from 5
        is_off_in_trl = _runs_trl(run) and not is_before(machine, "trl", 0, 27)
        usual = is_before(machine, "transformers", 5) and not is_off_in_trl
    return keys.get("gradient_checkpointing_kwargs.use_reentrant", values.flag, usual)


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
    keys = on_the_trainer(run, "hf")
    spellings = "fsdp_config.activation_checkpointing fsdp_config.fsdp_activation_checkpointing"
    inner = keys.get(spellings, values.flag)
    if not inner.known and "accelerate" in run.configs:
        inner = run.keys("accelerate").get(f"fsdp_activation_checkpointing {spellings}", values.flag)
    by_trl = is_stock_program(run) and (machine.packages.release("trl") or (0,)) >= (0, 23)
    own = keys.get("gradient_checkpointing", is_given, by_trl)
    if inner.get(False) and own.value:
        yield Finding(
            "activation checkpointing is on in both FSDP and the Trainer",
            at=[own, inner],
            help=own.set_to(False),
            fix=Fix(SetValue(own, False), safe=True),
        )


@rule("error")
def reentrant_checkpointing_with_ddp(run: Run, machine: Machine) -> Findings:
    """DDP's search for unused parameters misses those under re-entrant checkpointing, so backward raises.

    The message is "Expected to mark a variable ready only once". The Trainer switches the search on by itself for a
    PEFT model; a script may switch it off in code, so that case is a warning. Checkpointing is re-entrant by default
    before transformers 5, and in TRL before 0.27.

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
    - transformers, `trainer.py`: the default of `find_unused_parameters`; TRL 0.27, `trainer/sft_config.py`.
    """
    keys, parallel, checkpointing = on_the_trainer(run), run.parallel, run.memory.checkpointing
    if not (checkpointing.firm and checkpointing.value and is_distributed(run)):
        return
    if parallel.zero_stage.known or parallel.fsdp.get(False) or not parallel.sharding.known:
        return
    if keys.get("deepspeed", is_given).get(False) or any(keys.get(key, is_given).get(False) for key in _OWN_WAYS):
        return
    by_default = run.dialect == "hf" and glance(run.lora.rank, None) is not None
    searches = keys.get(
        "ddp_find_unused_parameters", values.flag, by_default and "swift" not in run.job.program.get("")
    )
    if searches.value and (reentrant := _reentrant(run, machine)).get(False):
        yield Finding(
            "DDP searches for unused parameters while checkpointing is re-entrant",
            at=[searches, reentrant, checkpointing],
            help=f"{searches.set_to(False)}, or {reentrant.set_to(False)}",
            severity=None if searches.span or _runs_trl(run) else "warning",
        )


@rule("error")
def reentrant_checkpointing_with_frozen_layers(run: Run, machine: Machine) -> Findings:
    """Re-entrant checkpointing gives a layer no gradients when its input needs none, as after frozen embeddings.

    Axolotl refuses it beside `unfrozen_parameters`. GRPO in TRL 0.14 and 0.15 leaves LoRA's inputs frozen, so its first
    backward pass raises "element 0 of tensors does not require grad".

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
    - TRL 0.14 to 0.16, `trainer/grpo_trainer.py`.
    """
    if run.dialect == "hf":
        yield from _early_grpo(run, machine)
        return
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


def _early_grpo(run: Run, machine: Machine) -> Findings:
    keys, checkpointing, program = run.keys("hf"), run.memory.checkpointing, run.job.program
    if not ((0, 14) <= (machine.packages.release("trl") or ()) < (0, 16) and is_grpo(run)):
        return
    adapts = keys.get("use_peft", values.flag)
    if not (adapts.get(False) and checkpointing.get(False)) or keys.document.has("lora_modules_to_save"):
        return
    if (reentrant := _reentrant(run, machine)).get(False):
        trl = machine.packages.get("trl")
        yield Finding(
            f"in GRPO of trl {trl}, re-entrant checkpointing gives LoRA no gradients",
            at=[reentrant, checkpointing, adapts, trl],
            help=f"{reentrant.set_to(False)}, or install 'trl>=0.16'",
            severity=None if _runs_trl(run) or not program.known else "warning",
        )
