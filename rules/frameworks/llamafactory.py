"""LLaMA-Factory."""

from itertools import combinations

from preflight import Finding, Findings, Machine, Run, rule
from preflight.core.records import replace
from preflight_rules.conflicts import ABOVE_ONE, Conflict, Setting, conflicts, off, on
from preflight_rules.parallel.sharding import is_distributed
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
_SFT = Setting("stage", "sft", "sft")
_STRATEGY = "eval_strategy evaluation_strategy"
_NO_LORA = Setting("finetuning_type", "full|freeze")
_FOR_LORA = {
    "adapter_name_or_path": "",
    "loraplus_lr_ratio": "",
    **dict.fromkeys(("use_rslora", "use_dora", "pissa_init"), "0.8.3"),
}
_LAYERWISE = [(on(f"{name}_layerwise"), on(f"use_{name}")) for name in ("galore", "apollo")]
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
            (*asks, off("val_size dev_ratio"), off("eval_dataset")),
            "evaluation is on, but there is no data for it",
            "set `val_size` or `eval_dataset`",
        )
        for asks in ((on("do_eval"), on("do_train"), off(_STRATEGY)), (Setting(_STRATEGY, "steps|epoch"),))
    ),
    Conflict(
        (on("predict_with_generate"), on("do_train"), _SFT),
        "`predict_with_generate` is refused in training",
        "remove `predict_with_generate`",
        before="0.8.3",
    ),
    Conflict(
        (on("predict_with_generate"), off("eval_dataset"), on("val_size"), _SFT),
        "`predict_with_generate` takes no split of the training data",
        "replace `val_size` with `eval_dataset`",
        "0.8.3",
        "0.9.4",
    ),
    Conflict(
        (on("predict_with_generate"), off("eval_dataset"), off("val_size"), off(_STRATEGY), off("do_eval"), _SFT),
        "`predict_with_generate` has no data to predict on",
        "set `eval_dataset`, or remove `predict_with_generate`",
        "0.8.3",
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
    *(
        Conflict(
            (on(key), _NO_LORA), f"`{key}` is for LoRA alone", "remove it, or set `finetuning_type` to lora", since
        )
        for key, since in _FOR_LORA.items()
    ),
    Conflict(
        (on("load_best_model_at_end"), Setting("stage", "rm|ppo")),
        "this stage cannot load its best model",
        "remove `load_best_model_at_end`",
    ),
    Conflict(
        (Setting("reward_model_type", "lora", "lora"), Setting("stage", "ppo"), _NO_LORA),
        "a reward model that is an adapter needs PPO with LoRA",
        "merge the reward model, and set `reward_model_type` to full",
    ),
    Conflict(
        (off("predict_with_generate"), on("do_predict"), _SFT),
        "predictions are saved only when they are generated",
        "set `predict_with_generate` to true",
    ),
    Conflict(
        (Setting("infer_backend", "vllm|sglang"), on("do_train")),
        "this backend is for serving, and is refused in training",
        "remove `infer_backend`",
    ),
    Conflict(
        (on("interleave_probs"), Setting("mix_strategy", "concat", "concat")),
        "`interleave_probs` is for interleaved data sets",
        "set `mix_strategy` to interleave_under or interleave_over",
        "0.8.3",
    ),
    *(
        Conflict(
            (Setting("gradient_accumulation_steps", ABOVE_ONE), *layerwise, on("do_train")),
            "a layer-wise optimizer steps in the backward pass, and cannot accumulate",
            "set `gradient_accumulation_steps` to 1",
        )
        for layerwise in _LAYERWISE
    ),
)
_DISTRIBUTED = (
    *(
        Conflict(
            layerwise, "a layer-wise optimizer trains on one GPU only", f"remove `{layerwise[0].key}`, or use one GPU"
        )
        for layerwise in _LAYERWISE
    ),
    Conflict(
        (Setting("badam_mode", "ratio"), on("use_badam")),
        "BAdam by ratio trains on one GPU only",
        "set `badam_mode` to layer, and use ZeRO-3",
        "0.8.3",
    ),
)


@rule("error")
def llamafactory_training_conflict(run: Run, machine: Machine) -> Findings:
    """LLaMA-Factory refuses these settings of the optimizer, the adapter, the stage, the data or evaluation together.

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
    - LLaMA-Factory 0.9.5, `launcher.py`, `hparams/parser.py`, `data_args.py` and `finetuning_args.py`, and
      `train/trainer_utils.py`; `hparams/parser.py` from 0.8.0 on.
    - https://github.com/hiyouga/LlamaFactory/issues/1626 and https://github.com/hiyouga/LlamaFactory/issues/8415
    """
    keys = run.keys("llamafactory")
    if find_trainer(run) is not None:  # the v1 layout has other keys
        installed = machine.packages.release("llamafactory")
        yield from conflicts(keys, _TRAINING, installed)
        if keys.document.has(*_OPTIMIZERS) and is_distributed(run):
            for finding in conflicts(keys, _DISTRIBUTED, installed):  # a config alone may be started on one GPU
                yield finding if run.job.program.known else replace(finding, severity="warning")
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
