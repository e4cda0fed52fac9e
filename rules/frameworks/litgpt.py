"""litgpt."""

from preflight import Findings, Run, rule
from preflight_rules.conflicts import ABOVE_ONE, Conflict, Setting, conflicts, on

_GIVEN = r"(?!none$).*"


def _unsupported(command: str, *keys: str) -> list[Conflict]:
    return [Conflict((Setting(key, _GIVEN),), f"{command} does not take `{key}`", f"remove `{key}`") for key in keys]


_PRETRAINING = (
    *_unsupported("pretraining", "train.epochs", "eval.max_new_tokens"),
    Conflict(
        (on("train.lr_warmup_fraction"), on("train.lr_warmup_steps")),
        "the warm-up is given both as a share and in steps",
        "set `train.lr_warmup_steps` to null",
    ),
)
_QUANTIZES = Setting("quantize", r"bnb\..*")
_TUNING = (
    *_unsupported(
        "fine-tuning", "train.max_tokens", "train.max_norm", "train.tie_embeddings", "train.lr_warmup_fraction"
    ),
    Conflict(
        (Setting("precision", ".*mixed"), _QUANTIZES),
        "quantised weights do not work with mixed precision",
        "set `precision` to bf16-true",
    ),
    *(
        Conflict(
            (Setting(key, ABOVE_ONE), _QUANTIZES),
            "quantised weights train on one GPU only",
            f"set `{key}` to 1, or remove `quantize`",
        )
        for key in ("devices", "num_nodes")
    ),
)


@rule("error")
def litgpt_training_conflict(run: Run) -> Findings:
    """litgpt's commands share one set of `train` keys, and each refuses those that it does not use.

    Example, bad (-) and good (+):

    ```diff lora.yaml
      checkpoint_dir: checkpoints/EleutherAI/pythia-1.4b
      lora_r: 8
      train:
        global_batch_size: 16
    -   max_norm: 1.0
    ```

        preflight check lora.yaml --target none

    Sources:
    - litgpt 0.5.13, `args.py`, and `setup` and `validate_args` in `pretrain.py` and `finetune/`.
    """
    keys, program = run.keys("litgpt"), run.job.program.get("")
    if "finetune" in program or ("pretrain" not in program and keys.document.has("checkpoint_dir")):
        yield from conflicts(keys, _TUNING)
    elif "pretrain" in program or keys.document.has("model_name", "model_config"):
        yield from conflicts(keys, _PRETRAINING)
