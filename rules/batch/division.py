"""Batches that must divide among GPUs, passes and generations."""

import math
import re

from preflight import Fact, Finding, Findings, Machine, Run, rule
from preflight.core import values
from preflight.core.fact import UnknownFactError
from preflight.core.keys import Keys
from preflight_rules.trainer_keys import MICRO_BATCH, evaluates, find_trainer, glance, is_megatron, trainer

_ASSERTS = ("prime", "torchtitan")
_OF_TRL = ("max_completion_length", "use_vllm", "generation_batch_size", "steps_per_generation", "reward_weights")


def _ranks(run: Run) -> int:
    """The data-parallel processes. Few commands are sure to take all of the target's GPUs."""
    gpus, split = run.parallel.gpus, run.parallel.model_split
    launcher, program = run.job.launcher.get(""), run.job.program.get("")
    needs_launcher = run.dialect == "hf" or is_megatron(run)
    if needs_launcher and launcher == "python" and program.endswith(".py") and not run.job.nodes.known:
        return 1
    takes_all = launcher == "deepspeed" or program.startswith("llamafactory-cli")
    if gpus.span is None and gpus.origin != "set" and not takes_all:
        gpus = gpus.assumed("the run is taken to use all of the target's GPUs")
    return max(1, gpus.value // (1 if glance(split, 0) == 1 else split.value))


def _nearest(total: int, unit: int) -> int:
    return max(1, round(total / unit)) * unit


def _on(copies: int) -> str:
    return f" on each of {copies} data-parallel GPUs" if copies > 1 else ""


@rule("error")
def batch_not_divisible(run: Run) -> Findings:
    """A step's rows are shared out among the GPUs in whole forward passes, and this total does not come out even.

    torchtitan, prime, Megatron-LM and OpenRLHF stop. litgpt stops when there is not even one pass for each GPU, and
    otherwise trains on a smaller batch without a word, as most home-grown trainers do: those get a warning.

    Example, bad (-) and good (+):

    ```diff train.sh
      torchrun --nproc_per_node 6 pretrain_gpt.py --seq-length 2048 --train-iters 5000 --lr 1e-4 \\
    -   --micro-batch-size 4 --global-batch-size 256
    +   --micro-batch-size 4 --global-batch-size 264
    ```

        preflight check train.sh --target none

    Sources:
    - Megatron-LM, `core/num_microbatches_calculator.py`; litgpt, `args.py`.
    - https://github.com/OpenRLHF/OpenRLHF/issues/346
    """
    batch, keys = run.batch, run.keys("prime", "torchtitan", "litgpt", "generic")
    total, micro = batch.per_node if run.dialect == "prime" else batch.total, batch.micro
    if total.origin not in ("written", "set", "default") or not micro.firm:
        return
    if "deepspeed" in run.configs and run.keys("deepspeed").get("train_batch_size").span == total.span:
        return
    if keys.document.has("rampup_batch_size", "decrease_batch_size_if_needed", "device_train_microbatch_size"):
        return  # these adjust one of the two until it fits
    copies = 1
    # NeMo RL may keep some of the nodes for generation.
    if total.value % micro.value == 0 and not keys.document.has("policy.generation.colocated"):
        copies = _ranks(run)
        copies //= run.parallel.nodes.value if total is batch.per_node else 1
    if total.value % (unit := micro.value * max(1, copies)):
        stops = run.dialect in _ASSERTS or (run.dialect == "litgpt" and total.value < unit)
        stops = stops or keys.document.has("train_iters", "train_samples", "micro_train_batch_size")
        yield Finding(
            f"{total} rows a step do not divide into passes of {micro}{_on(copies)}",
            at=[total, micro, run.parallel.gpus if copies > 1 else None],
            help=total.set_to(_nearest(total.value, unit)),
            severity=None if stops else "warning",
        )


@rule("error")
def deepspeed_batch_product(run: Run) -> Findings:
    """DeepSpeed stops unless its total batch is the micro batch times the accumulation times the number of ranks.

    Example, bad (-) and good (+):

    ```diff ds.json
      {
    -   "train_batch_size": 64,
    +   "train_batch_size": 48,
        "train_micro_batch_size_per_gpu": 4,
        "gradient_accumulation_steps": 4,
        "zero_optimization": {"stage": 2}
      }
    ```

    ```diff train.sh
      deepspeed --num_gpus 3 train.py --deepspeed_config ds.json --lr 1e-4 --epochs 3
    ```

        preflight check train.sh --target none

    Sources:
    - DeepSpeed, `runtime/config.py`: `_batch_assertion`.
    """
    keys = run.keys("deepspeed")
    total = keys.get("train_batch_size", values.count)
    if not total.known:
        return
    factors = [keys.get(key, values.count) for key in ("train_micro_batch_size_per_gpu", "gradient_accumulation_steps")]
    # The Trainer fills in `auto`, and compares the total with its own.
    if not all(factor.known for factor in factors) and (arguments := find_trainer(run)) is not None:
        own = (arguments.get(MICRO_BATCH, values.count), arguments.get("gradient_accumulation_steps", values.count, 1))
        factors = [theirs if theirs.known else ours for theirs, ours in zip(factors, own, strict=True)]
    micro, passes = factors
    unit = micro.get(1) * passes.get(1)
    copies = 1 if total.value % unit else _ranks(run)
    fitting = unit * copies if micro.known and passes.known else _nearest(total.value, unit * copies)
    if total.value == fitting:
        return
    product = " x ".join(str(fact) for fact in factors if fact.known) or "1"
    ranks = f"{copies} rank{'s' * (copies > 1)}" if total.value % unit == 0 else "any number of ranks"
    yield Finding(
        f"{total.spelling} is {total}, which {product} rows a rank cannot make on {ranks}",
        at=[total, micro, passes, run.parallel.gpus],
        help=total.set_to(fitting) if total.value % unit == 0 else f"remove {total.spelling}: the rest determine it",
    )


def _generations(run: Run, keys: Keys) -> Fact[int]:
    generations = keys.get("trl.num_generations" if run.dialect == "axolotl" else "num_generations", values.whole)
    is_grpo = re.search(r"(?<![a-z])grpo", run.job.program.get("").rpartition("/")[2])
    has_own_key = keys.document.has("num_samples_per_prompt_rollout", "n_samples_per_prompt", "group_size")
    if is_grpo and not (generations.span or has_own_key) and run.dialect == "hf":
        return keys.get("num_generations", values.whole, 8).assumed("TRL's default, which the script may change")
    return generations


def _is_trl(run: Run, keys: Keys) -> bool:
    """Other trainers have a `num_generations` too, beside a batch that counts prompts."""
    by_code = run.config.trl
    if by_code.known:
        return by_code.value
    if run.dialect != "generic" or keys.document.has(*_OF_TRL):
        return True
    raise UnknownFactError(by_code.name)


@rule("error")
def generations_do_not_divide_batch(run: Run, machine: Machine) -> Findings:
    """GRPO compares the completions of one prompt, so a batch must hold whole groups of them, of two or more each.

    The batch is the rows of a device, times the processes, times the accumulation. trl before 0.17 leaves the
    accumulation out, and so does every release for the batch of an evaluation. Other trainers count prompts, so the
    rule asks for a sign of TRL where the keys are in a section of a script's own config.

    Example, bad (-) and good (+):

    ```diff train.sh
      accelerate launch --num_processes 3 grpo.py --model_name_or_path Qwen/Qwen2.5-0.5B \\
        --per_device_train_batch_size 2 --gradient_accumulation_steps 2 \\
    -   --num_generations 8
    +   --num_generations 6
    ```

        preflight check train.sh --target none

    Sources:
    - trl 0.15 to 1.20, `trainer/grpo_trainer.py` and `trainer/grpo_config.py`.
    - https://github.com/huggingface/open-r1/issues/249
    """
    keys = trainer(run)
    group, prefix = _generations(run, keys), "trl." if run.dialect == "axolotl" else ""
    if not group.known or not _is_trl(run, keys):
        return
    if group.value < 2:
        if not keys.document.has("rlhf_type", "teacher_model", "teacher_model_name_or_path"):  # distillation takes one
            yield Finding(
                f"{group.spelling} is {group}, which leaves nothing to compare", at=[group], help=group.set_to(8)
            )
        return
    micro, passes = run.batch.micro, keys.get(f"{prefix}steps_per_generation", values.count)
    passes = passes if passes.span else run.batch.accumulation
    whole = keys.get(f"{prefix}generation_batch_size", values.count)
    if whole.span:
        batches = [("generation", [whole], False)]
    elif (machine.packages.release("trl") or (1,)) < (0, 17):
        batches = [("training", [micro], True)]
    else:
        batches = [("generation", [micro, passes], True)]
    if evaluates(keys) and not keys.document.has("num_generations_eval", "rlhf_type"):
        batches.append(("evaluation", [keys.get("per_device_eval_batch_size", values.count)], True))
    for what, factors, is_of_a_process in batches:
        rows = math.prod(factor.value for factor in factors) if what != "evaluation" else factors[0].get(group.value)
        if rows % group.value and is_of_a_process:
            rows *= 1 if machine.final and run.parallel.gpus.get(0) == 1 else _ranks(run)
        if rows % group.value:
            fitting = [size for size in range(2, min(rows, 64) + 1) if rows % size == 0]
            nearest = min(fitting, key=lambda size: abs(size - group.value), default=None)
            yield Finding(
                f"the {what} batch of {rows} does not divide into groups of {group}",
                at=[group, *factors, run.parallel.gpus],
                help=(f"{group.set_to(nearest)}, or " if nearest else "") + f"make the batch a multiple of {group}",
            )
