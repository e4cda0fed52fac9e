"""torchtune."""

from preflight import Finding, Findings, Machine, Run, rule
from preflight_rules.conflicts import Conflict, Setting, conflicts, off, on

_TRAINING = (
    Conflict(
        (Setting("dtype", "fp16"),),
        "torchtune's recipes do not train in fp16",
        "set `dtype` to bf16 on an A100 or later, and otherwise to fp32",
    ),
    Conflict(
        (on("enable_activation_offloading"), off("enable_activation_checkpointing")),
        "activation offloading needs activation checkpointing",
        "set `enable_activation_checkpointing` to true",
        since="0.4",
    ),
    Conflict(
        (on("run_val_every_n_steps"), off("dataset_val")),
        "validation is on, but there is no data for it",
        "add `dataset_val`, or set `run_val_every_n_steps` to null",
        since="0.7",
    ),
    Conflict(
        (
            Setting("tokenizer.max_seq_len", "none"),
            Setting("dataset.packed", "true"),
            Setting("dataset._component_", r"torchtune\.datasets\.\w+"),
            off("dataset.max_seq_len"),  # where releases before 0.3 have it
        ),
        "packing needs a length to pack to",
        "set `tokenizer.max_seq_len`, to 2048 for instance",
    ),
)


@rule("error")
def torchtune_training_conflict(run: Run, machine: Machine) -> Findings:
    """torchtune's recipes refuse these settings of the precision, of offloading or of validation.

    Its test for bf16 asks for NCCL, so on Windows it refuses bf16 on any GPU.

    Example, bad (-) and good (+):

    ```diff full.yaml
      model:
        _component_: torchtune.models.llama3_2.llama3_2_1b
      optimizer:
        _component_: torch.optim.AdamW
        lr: 2e-5
      batch_size: 2
    - dtype: fp16
    + dtype: bf16
    ```

        preflight check full.yaml --target none

    Sources:
    - torchtune 0.7, `recipes/full_finetune_distributed.py` and `recipes/lora_finetune_single_device.py`.
    - torchtune 0.7, `datasets/_alpaca.py` and its neighbours; 0.1 to 0.7, `verify_bf16_support`.
    """
    keys = run.keys("torchtune")
    yield from conflicts(keys, _TRAINING, machine.packages.release("torchtune"))
    if machine.final and machine.os.get("") == "windows":
        dtype = keys.get("dtype", str)
        if dtype.get("") == "bf16" and keys.get("device", str).get("").startswith("cuda"):
            message = "torchtune takes bf16 only with NCCL, which Windows lacks"
            yield Finding(message, at=[dtype, machine.os], help=f"{dtype.set_to('fp32')}, or train under WSL")
