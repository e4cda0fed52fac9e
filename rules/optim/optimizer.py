"""The optimizer's own settings."""

from preflight import Finding, Findings, Run, rule
from preflight.core import values
from preflight.core.fix import Fix, SetValue
from preflight.core.run import ON_THE_TRAINER
from preflight_rules.optim.rate import ADAM_LIKE
from preflight_rules.trainer_keys import glance, is_stated, lowered, on_the_trainer


@rule("error")
def optimizer_value_out_of_range(run: Run) -> Findings:
    """PyTorch's optimizers refuse a beta outside 0 to 1 and a negative weight decay, once the model has loaded.

    A home-grown trainer may give such a value a meaning of its own, so there it is a warning.

    Example, bad (-) and good (+):

    ```diff sft.yaml
      model_name_or_path: Qwen/Qwen2.5-0.5B
      learning_rate: 2.0e-5
    - adam_beta2: 95
    + adam_beta2: 0.95
    ```

        preflight check sft.yaml --target none

    Sources:
    - transformers, `trainer_optimizer.py`, which hands the values to `torch.optim.AdamW` unchecked.
    """
    optim = run.optim
    faults = [
        (beta, usual, "at least 0 and below 1")
        for beta, usual in ((optim.beta1, 0.9), (optim.beta2, 0.999))
        if is_stated(beta) and not 0 <= beta.value < 1
    ]
    if is_stated(optim.weight_decay) and optim.weight_decay.value < 0:
        faults.append((optim.weight_decay, 0.01, "0 or more"))
    for fact, usual, allowed in faults:
        if glance(optim.name, "") in ADAM_LIKE:
            yield Finding(
                f"{fact.spelling} holds {fact.value:g}, but must be {allowed}",
                at=[fact],
                help=f"the usual value is {usual}",
                severity="warning" if run.dialect == "generic" else None,
            )


@rule("warning")
def optimizer_value_implausible(run: Run) -> Findings:
    """Adam accepts this value, but does not train well with it.

    The rule fires on an epsilon of 0, which divides by zero where a gradient is 0, or of 1 and more; on a first beta
    above the root of the second, with which a step has no bound; and on a decay that takes 1% off the weights a step.

    Example, bad (-) and good (+):

    ```diff sft.yaml
      model_name_or_path: Qwen/Qwen2.5-0.5B
      learning_rate: 2.0e-5
    - adam_epsilon: 1.0e+8
    + adam_epsilon: 1.0e-8
    ```

        preflight check sft.yaml --target none

    Sources:
    - Adam's update, as `torch.optim.AdamW` documents it.
    """
    optim = run.optim
    eps, first, second, decay = optim.eps, optim.beta1, optim.beta2, optim.weight_decay
    if optim.name.get("") not in ("adamw", "adamw-8bit"):
        return
    if is_stated(eps) and not 0 < eps.value < 1:
        effect = "swamps every gradient" if eps.value else "divides by zero where a gradient is 0"
        yield Finding(f"an epsilon of {eps} {effect}", at=[eps], help=eps.set_to(1e-8))
    if 0 <= second.get(1) < first.get(0) ** 2 < 1:
        message = f"the first beta, {first}, is too high for the second, {second}"
        yield Finding(message, at=[first, second], help="the usual pair is 0.9, then 0.95 to 0.999")
    if decay.get(0) > 1 and decay.value * optim.lr.get(0) >= 0.01:
        message = (
            f"a weight decay of {decay.value:g} at a rate of {optim.lr} erases the weights within a few hundred steps"
        )
        yield Finding(message, at=[decay, optim.lr], help=decay.set_to(0.1))


@rule("error")
def optimizer_in_backward_conflict(run: Run) -> Findings:
    """An optimizer that steps during the backward pass frees each gradient at once, so none can be summed or clipped.

    torchtune's full fine-tunes refuse both. The layer-wise GaLore and APOLLO optimizers refuse accumulation,
    and more than one process.

    Example, bad (-) and good (+):

    ```diff full.yaml
      model:
        _component_: torchtune.models.llama3_2.llama3_2_1b
      optimizer:
        _component_: torch.optim.AdamW
        lr: 2e-5
      batch_size: 2
      optimizer_in_bwd: true
    - gradient_accumulation_steps: 8
    + gradient_accumulation_steps: 1
    ```

        preflight check full.yaml --target none

    Sources:
    - torchtune, `recipes/full_finetune_single_device.py`; https://github.com/meta-pytorch/torchtune/issues/1939
    - transformers, `trainer_optimizer.py`; LLaMA-Factory, `train/trainer_utils.py`.
    """
    keys = on_the_trainer(run, "torchtune", *ON_THE_TRAINER)
    fused, accumulation = run.optim.in_backward, run.batch.accumulation
    if not fused.get(False) or "lomo" in keys.get("optim optimizer", lowered).get(""):
        return
    if run.dialect == "torchtune" and run.lora.rank.get(0) not in (0, None):  # its LoRA recipes do not read the key
        return
    if run.dialect == "llamafactory" and "layerwise" in (fused.key or "") and run.optim.name.value != "other":
        return
    if accumulation.get(1) > 1:
        yield Finding(
            f"{fused.spelling} steps in the backward pass, which rules out accumulating {accumulation} passes",
            at=[accumulation, fused],
            help=f"{accumulation.set_to(1)}, or use an optimizer that steps after the backward pass",
            fix=Fix(SetValue(accumulation, 1), safe=False),
        )
    if run.dialect != "torchtune" and run.parallel.processes.get(1) > 1:
        message = f"{fused.spelling} steps in the backward pass, before {run.parallel.processes} processes can agree"
        yield Finding(message, at=[fused, run.parallel.processes], help="use the optimizer that is not layer-wise")
    if (clip := keys.get("clip_grad_norm", values.optional(values.number))).get(None) is not None:
        yield Finding(
            f"{fused.spelling} steps in the backward pass, which rules out clipping the gradients",
            at=[clip, fused],
            help=f"set {clip.spelling} to null, or {fused.set_to(False)}",
            fix=Fix(SetValue(clip, None), safe=False),
        )
