"""The batch of an evaluation."""

from preflight import Finding, Findings, Machine, Run, rule
from preflight.core import values
from preflight.core.fix import Fix, SetValue
from preflight.core.units import show_size
from preflight_rules.trainer_keys import evaluates, switch, trainer

# The logits in 16 bits, their fp32 copy for the loss, and its log-softmax.
_BYTES_A_LOGIT = 10
_MOST_OF_A_GPU = 0.5


@rule("warning")
def eval_batch_too_large(run: Run, machine: Machine) -> Findings:
    """Evaluation has a batch size of its own, 8 by default, so a run that trains well can run out of memory much later.

    The rule fires when that batch is larger than the training batch, and the logits of its longest rows take more than
    half of the GPU.

    Example, bad (-) and good (+):

    ```diff sft.yaml
      model_name_or_path: Qwen/Qwen2.5-0.5B
      max_length: 4096
      per_device_train_batch_size: 1
      eval_strategy: epoch
    + per_device_eval_batch_size: 1
    ```

        preflight check sft.yaml --target 1xA100

    Sources:
    - transformers, `training_args.py`, for the default.
    - https://github.com/artidoro/qlora/issues/284
    """
    keys, micro = trainer(run), run.batch.micro
    if run.dialect == "axolotl":  # it follows the training batch unless told otherwise
        rows = keys.get("eval_batch_size", values.count)
    elif evaluates(keys) or switch(keys, "do_eval").get(False):
        rows = keys.get("per_device_eval_batch_size", values.count, 8)
    else:
        return
    if not rows.known or rows.value <= micro.value or keys.document.has("num_generations", "num_labels", "task_name"):
        return
    if run.model.kind.value != "decoder" or (run.memory.chunked_loss.firm and run.memory.chunked_loss.value):
        return
    length = run.data.seq_len
    logits = rows.value * (2 if run.batch.paired.get(False) else 1) * length.value * run.model.vocab.value
    needed = logits * _BYTES_A_LOGIT
    if (cards := machine.gpus.value) and cards[0].memory and needed > cards[0].memory * _MOST_OF_A_GPU:
        yield Finding(
            f"evaluation takes {rows} rows at once where training takes {micro}: "
            f"at {length} tokens, their logits need {show_size(needed)} of {show_size(cards[0].memory)}",
            at=[rows, micro, keys.get("eval_strategy evaluation_strategy do_eval"), length],
            help=rows.set_to(micro.value),
            fix=Fix(SetValue(rows, micro.value), safe=True),
        )
