"""The run's memory against what its device has free."""

from typing import Any

from preflight import Fact, Finding, Findings, Machine, Run, rule
from preflight.core.fact import UnknownFactError, watch_assumptions
from preflight.core.memory import Capacity, MemoryEstimate
from preflight.core.span import Span
from preflight.core.units import show_size
from preflight.estimate.capacity import capacity
from preflight_rules.trainer_keys import glance

_MOST_ADVISED = 3


def remedy_advice(estimate: MemoryEstimate) -> str:
    fits = [f"{remedy.change} (about {show_size(remedy.device_bytes)})" for remedy in estimate.remedies[:_MOST_ADVISED]]
    return "; or ".join(fits) or "shrink the run: `preflight estimate` shows what takes the memory"


def _judged(run: Run, machine: Machine) -> tuple[MemoryEstimate, Capacity]:
    with watch_assumptions():
        capacity(run, machine)  # raises without a device, which spares the estimate
    estimate = run.estimate.value
    if estimate.verdict == "unknown" or estimate.capacity is None:
        raise UnknownFactError(estimate.needs)
    return estimate, estimate.capacity


def _causes(run: Run, estimate: MemoryEstimate, room: Capacity) -> list[Fact[Any] | Span | None]:
    """The batch first when it is the larger part, else the model."""
    batch: list[Fact[Any] | Span | None] = [*run.batch.forward_pass, run.data.seq_len]
    model = [run.model.params, run.model.layers]
    batch_is_larger = 2 * (estimate.parts["activations"] + estimate.parts["logits"]) > estimate.allocated
    return [*(batch + model if batch_is_larger else model + batch), room.span]


def _room(room: Capacity, size: int) -> str:
    others = f", since others hold {show_size(room.held_by_others)}" if room.held_by_others > size / 20 else ""
    return f"{show_size(size)} is free on the {room.name}{others}"


def _advice(run: Run, estimate: MemoryEstimate, room: Capacity) -> str:
    fits_alone = room.held_by_others and estimate.device < room.free + room.held_by_others
    if fits_alone and room.free < estimate.device and room.device == "cuda":
        wait = "wait for the other process to end, or pick a free GPU with CUDA_VISIBLE_DEVICES"
        return f"{wait}; or {remedy_advice(estimate)}" if estimate.remedies else wait
    if estimate.remedies:
        return remedy_advice(estimate)
    if estimate.gpus_that_fit:
        return f"no change of settings makes it fit here; it would as it is on the {estimate.gpus_that_fit[0]}"
    lora = "LoRA, " if glance(run.lora.rank, 1) is None else ""
    return f"no smaller batch fits: use {lora}an optimizer with less state, more GPUs with sharding, or a larger device"


@rule("error")
def out_of_memory(run: Run, machine: Machine) -> Findings:
    """Even the lower bound of the run's memory is more than the device has free, so it will run out.

    The lower bound takes the most favourable value of everything that is unknown or only assumed. It leaves out the
    CUDA context, working copies, half of the activations, and any length that is only a cap. What other processes
    hold is counted.

    Example, bad (-) and good (+):

    ```diff sft.yaml
      model_name_or_path: meta-llama/Llama-3.1-8B
      dtype: bfloat16
      bf16: true
      per_device_train_batch_size: 1
      max_length: 1024
      learning_rate: 2.0e-5
    + use_peft: true
    ```

        preflight check sft.yaml --target 'RTX 4090'

    Sources:
    - docs/estimate.md gives the method, and how it compares with published measurements.
    """
    estimate, room = _judged(run, machine)
    if estimate.verdict == "oom" and room.ceiling is not None:
        has = f"the MPS cap is at most {show_size(room.ceiling)}" if room.device == "mps" else _room(room, room.ceiling)
        yield Finding(
            f"the run needs about {show_size(estimate.device)} and at least {show_size(estimate.low)}, but {has}",
            at=_causes(run, estimate, room),
            help=_advice(run, estimate, room),
        )


@rule("warning")
def memory_tight(run: Run, machine: Machine) -> Findings:
    """By its estimate, or by that estimate's upper bound, the run needs more memory than the device has free.

    The finding names the guesses that its figure hangs on. When rows differ in length, memory can run out hours in, at
    the first batch of long ones. On a Mac, `mps-no-cap` and `mps-cap-too-tight` say this instead. A run that fits if it
    is sharded, by a launcher that preflight was not shown, is not checked: `--set parallel.sharding=none` or `full`
    settles it. Nor is one that only the caps on a home-grown trainer's prompts and responses put in doubt.

    Generation, a vision tower and the state of an optimizer such as GaLore are not counted. Such a run gets the warning
    when the rest is too much already, and is otherwise not checked.

    Example, bad (-) and good (+):

    ```diff sft.yaml
      model_name_or_path: meta-llama/Llama-3.2-1B
      dtype: bfloat16
      bf16: true
      gradient_checkpointing: false
    - per_device_train_batch_size: 8
    + per_device_train_batch_size: 1
    + gradient_accumulation_steps: 8
      max_length: 2048
    ```

        preflight check sft.yaml --target 'RTX 4090'

    Sources:
    - docs/estimate.md gives the method, and how it compares with published measurements.
    """
    if run.hardware.device.get(None) == "mps":
        return
    estimate, room = _judged(run, machine)
    if estimate.verdict == "tight":
        if estimate.needs == "parallel.sharding":
            raise UnknownFactError(estimate.needs)
        if _hangs_on_generated_rows(run, estimate, room):
            raise UnknownFactError("data.seq_len")
        from preflight.estimate.conditions import conditions

        with watch_assumptions():  # the message names them
            guesses = conditions(run, estimate.parts)
        given = f"if {' and '.join(guesses)}, " if guesses else ""
        most = f" and perhaps {show_size(estimate.counted_high)}" if estimate.counted_high else " before activations"
        most += f", not counting {estimate.left_out}" if estimate.left_out else ""
        unsharded = run.parallel.gpus.get(1) > 1 and not run.parallel.sharding.known
        yield Finding(
            f"{given}the run needs about {show_size(estimate.device)}{most}, and {_room(room, room.free)}",
            at=_causes(run, estimate, room),
            help=_advice(run, estimate, room)
            + ("; if the launcher shards it already, say so with --set parallel.sharding=full" if unsharded else "")
            + _if_total(run),
        )


def _hangs_on_generated_rows(run: Run, estimate: MemoryEstimate, room: Capacity) -> bool:
    """Working recipes of verl and its like set caps that few rows come near, and do not pad to them."""
    from preflight.estimate.evidence import generates

    length = run.data.seq_len
    if not (run.dialect == "generic" and generates(run) and length.known and not length.firm):
        return False
    return estimate.allocated - estimate.parts["activations"] - estimate.parts["logits"] < room.free


def _if_total(run: Run) -> str:
    size, gpus = run.batch.size, glance(run.parallel.gpus, 1)
    if run.batch.micro.known or glance(size, 0) < gpus or gpus == 1:
        return ""
    return f"; if {size.spelling} is the total, say so with --set batch.micro={glance(size, 0) // gpus}"
