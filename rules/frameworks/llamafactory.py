"""LLaMA-Factory."""

from itertools import combinations

from preflight import Finding, Findings, Machine, Run, rule
from preflight_rules.conflicts import Conflict, Setting, conflicts, off, on
from preflight_rules.trainer_keys import find_trainer

_OPTIMIZERS = ("use_galore", "use_apollo", "use_badam")
_ONE_OF_TWO = (
    ("max_samples", "streaming"),
    ("val_size", "eval_dataset"),
    ("mask_history", "train_on_prompt"),
    ("compute_accuracy", "predict_with_generate"),
    ("use_galore", "deepspeed"),
    ("use_apollo", "deepspeed"),
    *combinations(_OPTIMIZERS, 2),
)
_FOR_SFT = {"predict_with_generate": "", "neat_packing": "", "train_on_prompt": "0.9", "mask_history": "0.9"}
_LORA = Setting("finetuning_type", "lora", "lora")
_TRAINING = (
    *(
        Conflict((on(first), on(second)), f"LLaMA-Factory refuses `{first}` with `{second}`", f"remove `{first}`")
        for first, second in _ONE_OF_TWO
    ),
    *(
        Conflict((on(key), _LORA), f"`{key}` does not work with LoRA", "set `finetuning_type` to full")
        for key in _OPTIMIZERS
    ),
    *(
        Conflict(
            (on(key), Setting("stage", "pt|rm|ppo|dpo|kto")), f"`{key}` is for SFT alone", f"remove `{key}`", since
        )
        for key, since in _FOR_SFT.items()
    ),
    Conflict(
        (Setting("val_size", r"0?\.\d*[1-9]\d*"), on("streaming")),
        "a stream has no length to take a share of",
        "set `val_size` to a number of rows",
    ),
    *(
        Conflict(
            (*asks, off("val_size"), off("eval_dataset")),
            "evaluation is on, but there is no data for it",
            "set `val_size` or `eval_dataset`",
        )
        for asks in ((on("do_eval"), on("do_train"), off("eval_strategy")), (Setting("eval_strategy", "steps|epoch"),))
    ),
    Conflict(
        (Setting("stage", "ppo"), off("reward_model")),
        "PPO has no reward model",
        "set `reward_model` to the result of the rm stage",
    ),
    Conflict(
        (on("dpo_label_smoothing"), Setting("stage", "dpo"), Setting("pref_loss", "hinge|ipo|kto_pair|orpo|simpo")),
        "label smoothing is for the sigmoid loss alone",
        "remove `dpo_label_smoothing`",
    ),
)


@rule("error")
def llamafactory_training_conflict(run: Run, machine: Machine) -> Findings:
    """LLaMA-Factory refuses these settings of the optimizer, the stage, streaming or evaluation together.

    Example, bad (-) and good (+):

    ```diff sft.yaml
      model_name_or_path: Qwen/Qwen2.5-0.5B
      do_train: true
      finetuning_type: lora
      max_steps: 1000
      streaming: true
    - max_samples: 100000
    ```

        preflight check sft.yaml --target none

    Sources:
    - LLaMA-Factory 0.9.5, `launcher.py`, `hparams/parser.py`, `data_args.py` and `finetuning_args.py`.
    """
    keys = run.keys("llamafactory")
    if find_trainer(run) is not None:  # the v1 layout has other keys
        yield from conflicts(keys, _TRAINING, machine.packages.release("llamafactory"))
        yield from _deepspeed_alone(run, machine)


def _deepspeed_alone(run: Run, machine: Machine) -> Findings:
    """Its command starts torchrun by itself only where it sees several GPUs."""
    config, forced = run.keys("llamafactory").get("deepspeed", str), run.env.get("FORCE_TORCHRUN")
    is_alone = run.job.program.get("") == "llamafactory-cli train" and run.job.launcher.get("") != "srun"
    if not (config.get("") and is_alone and machine.final and len(machine.gpus.get(())) == 1):
        return
    if not forced.span and not forced.get(None) and not run.env.get("USE_RAY").span:
        yield Finding(
            "DeepSpeed needs a launcher, and on one GPU LLaMA-Factory starts none",
            at=[config, run.job.program],
            help="put FORCE_TORCHRUN=1 before the command",
            severity=None if forced.known and not machine.local else "warning",
        )
