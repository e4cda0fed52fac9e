"""accelerate's settings against DeepSpeed's file and the trainer's."""

from itertools import combinations

from preflight import Finding, Findings, Run, rule
from preflight.core import values
from preflight.core.records import replace
from preflight_rules.conflicts import Conflict, Setting, conflicts, off, on
from preflight_rules.trainer_keys import find_trainer, is_stated, lowered

_LEFT_TO_THE_FILE = (
    "gradient_accumulation_steps",
    "gradient_clipping",
    "zero_stage",
    "offload_optimizer_device",
    "offload_param_device",
    "offload_optimizer_nvme_path",
    "offload_param_nvme_path",
    "zero3_save_16bit_model",
)
_MODES = ("multi_gpu", "cpu", "use_deepspeed", "use_fsdp")
_ONE_ID = (Setting("gpu_ids", r"\d+"), Setting("num_machines", "1", "1"))
_LAUNCH = (
    *(
        Conflict((on(first), on(second)), f"`--{first}` and `--{second}` exclude each other", f"remove `--{first}`")
        for first, second in combinations(_MODES, 2)
    ),
    Conflict(
        (
            *_ONE_ID,
            Setting("distributed_type", "multi_gpu"),
            *map(off, ("cpu", "use_deepspeed", "use_fsdp", "use_megatron_lm")),
        ),
        "the launch is for several GPUs, and one is listed",
        "list more in `gpu_ids`, or set `distributed_type` to 'NO'",
    ),
    Conflict(
        (
            Setting("fsdp_config.fsdp_sync_module_states", "false"),
            Setting("fsdp_config.fsdp_cpu_ram_efficient_loading", "true"),
            Setting("distributed_type", "fsdp"),
            *map(off, ("fsdp_sync_module_states", "multi_gpu", "use_deepspeed")),
        ),
        "only the first rank loads the weights, and nothing sends them to the others",
        "set `fsdp_sync_module_states` to true",
    ),
)


@rule("error")
def accelerate_repeats_deepspeed_file(run: Run) -> Findings:
    """With a DeepSpeed file, accelerate refuses the keys of its own file that say the same things, even if they agree.

    That holds whether accelerate or the Trainer's `deepspeed` argument names the file.

    Example, bad (-) and good (+):

    ```diff accelerate.yaml
      distributed_type: DEEPSPEED
      num_processes: 2
    - mixed_precision: bf16
      deepspeed_config:
        deepspeed_config_file: ds.json
    ```

    ```diff ds.json
      {"train_micro_batch_size_per_gpu": "auto", "bf16": {"enabled": true}, "zero_optimization": {"stage": 2}}
    ```

    ```diff train.sh
      accelerate launch --config_file accelerate.yaml train.py --lr 1e-4 --batch_size 8 --epochs 3
    ```

        preflight check train.sh --target none

    Sources:
    - accelerate, `utils/dataclasses.py`: `_deepspeed_config_checks`.
    """
    keys = run.keys("accelerate")
    if keys.get("distributed_type", lowered).get("") != "deepspeed":
        return
    file = keys.get("deepspeed_config_file deepspeed_config.deepspeed_config_file", values.text)
    if not file.known and run.dialect != "axolotl" and (arguments := find_trainer(run)) is not None:
        file = arguments.get("deepspeed", values.text)
    if not file.known:
        return
    names = [f"deepspeed_config.{name}" for name in _LEFT_TO_THE_FILE]
    nodes = {name: node for name in (*names, "mixed_precision") if (node := keys.document.find(name)) is not None}
    repeated = {name: node for name, node in nodes.items() if node.value is not None and not node.spelling}  # no flag
    if repeated:
        listed = ", ".join(f"`{name.rpartition('.')[2]}`" for name in repeated)
        # A flag of the command, which was not read, may replace `mixed_precision`.
        is_certain = run.dialect != "accelerate" or list(repeated) != ["mixed_precision"]
        yield Finding(
            f"accelerate refuses {listed} beside {file.spelling}",
            at=[*(node.span for node in repeated.values()), file],
            help=f"remove {listed} here, and say it in DeepSpeed's file",
            severity=None if is_certain else "warning",
        )


@rule("note")
def launcher_precision_overridden(run: Run) -> Findings:
    """The Trainer's own `fp16` or `bf16` outranks accelerate's `mixed_precision`, so the latter does nothing.

    Example, bad (-) and good (+):

    ```diff train.sh
    - accelerate launch --num_processes 2 --mixed_precision bf16 train.py --fp16 \\
    + accelerate launch --num_processes 2 --mixed_precision bf16 train.py --bf16 \\
        --model_name_or_path gpt2 --learning_rate 5e-5
    ```

        preflight check train.sh --target none

    Sources:
    - transformers, `training_args.py`: `__post_init__`.
    """
    mixed, own = run.keys("accelerate").get("mixed_precision", values.dtype), run.precision.compute
    if find_trainer(run) is not None and mixed.known and is_stated(own) and own.value != mixed.value:
        message = f"{mixed.spelling} is {mixed}, but {own.spelling} makes the run compute in {own}"
        yield Finding(message, at=[mixed, own], help="make the two agree")


@rule("error")
def accelerate_launch_conflict(run: Run) -> Findings:
    """`accelerate launch` refuses these flags, or these keys of its file, before it starts any process.

    For a file that is checked alone it is a warning, since flags may overrule it.

    Example, bad (-) and good (+):

    ```diff train.sh
    - accelerate launch --multi_gpu --use_deepspeed --num_processes 2 train.py --lr 1e-4 --batch_size 8
    + accelerate launch --use_deepspeed --num_processes 2 train.py --lr 1e-4 --batch_size 8
    ```

        preflight check train.sh --target none

    Sources:
    - accelerate 0.24 to 1.16, `commands/launch.py` and `utils/launch.py`.
    - https://github.com/showlab/Tune-A-Video/issues/96
    """
    for finding in conflicts(run.keys("accelerate"), _LAUNCH):
        yield finding if run.job.launcher.known else replace(finding, severity="warning")
