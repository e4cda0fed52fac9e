"""Axolotl."""

from itertools import combinations

from preflight import Finding, Findings, Machine, Run, rule
from preflight.core.keys import node_fact
from preflight_rules.conflicts import Conflict, Setting, conflicts, off, on

_ONE_OF_TWO = (
    ("warmup_ratio", "warmup_steps"),
    ("batch_size", "gradient_accumulation_steps"),
    ("evals_per_epoch", "eval_steps"),
    ("lr_groups", "loraplus_lr_ratio"),
    ("val_set_size", "test_datasets"),
    ("sample_packing", "rl"),
)
_LOSSES = ("cut_cross_entropy", "chunked_cross_entropy", "liger_cross_entropy", "liger_fused_linear_cross_entropy")
_OLD_ATTENTION = ("flash_attention", "sdp_attention", "flex_attention", "xformers_attention", "sage_attention")
# Each with the first release that refuses the pair.
_LATER_ONE_OF_TWO = (
    *(("val_set_size", key, "0.13") for key in ("pretraining_dataset", "streaming")),
    *((first, second, "0.13.1") for first, second in combinations(_LOSSES, 2)),
    *((key, "attn_implementation", "0.17") for key in _OLD_ATTENTION),
    *((key, "tokenizer_use_mistral_common", "0.10") for key in ("special_tokens", "tokens", "chat_template")),
    ("lora_dropout", "lora_target_parameters", "0.15"),
    ("batch_flattening", "sample_packing", "0.7"),
)
_TRAINING = (
    *(
        Conflict((on(first), on(second)), f"Axolotl refuses `{first}` with `{second}`", f"remove `{first}`")
        for first, second in _ONE_OF_TWO
    ),
    *(
        Conflict((on(first), on(second)), f"Axolotl refuses `{first}` with `{second}`", f"remove `{first}`", since)
        for first, second, since in _LATER_ONE_OF_TWO
    ),
    Conflict(
        (on("eval_table_size"), on("sample_packing"), Setting("eval_sample_packing", "true|none")),
        "a table of predictions cannot be made from packed rows",
        "set `eval_sample_packing` to false",
    ),
    Conflict(
        (
            on("eval_steps"),
            Setting("val_set_size", r"0(\.0)?"),
            off("test_datasets"),
            Setting("eval_strategy", "none|steps"),
        ),
        "`eval_steps` asks for evaluations, but there is no data for them",
        "remove `eval_steps`, or set `val_set_size` above 0",
    ),
    Conflict(
        (Setting("eval_strategy evaluation_strategy", "epoch"), on("eval_steps evals_per_epoch")),
        "evaluation is set both by epoch and by steps",
        "set the strategy to steps",
    ),
    Conflict(
        (on("warmup_ratio"), Setting("rl", "simpo")),
        "the SimPO trainer does not take `warmup_ratio`",
        "give `warmup_steps` instead",
    ),
    Conflict(
        (Setting("remove_unused_columns", "true|none"), Setting("rl", "kto")),
        "KTO needs the columns that the Trainer would drop",
        "set `remove_unused_columns` to false",
    ),
    Conflict(
        (Setting("optimizer", r"muon|flash_\w+"), on("deepspeed")),
        "this optimizer does not work with DeepSpeed",
        "use adamw_torch_fused, or FSDP2 in place of DeepSpeed",
    ),
    Conflict(
        (Setting("optimizer", "adamw(_bnb)?_8bit"), on("fsdp_config"), Setting("fsdp_version", "2")),
        "bitsandbytes' 8-bit optimizer does not work with FSDP2",
        "set `optimizer` to adamw_torch_8bit",
    ),
    Conflict(
        (
            Setting("optimizer", ".*8bit.*"),
            on("fsdp_config.offload_params fsdp_config.fsdp_offload_params"),
            Setting("fsdp_version fsdp_config.fsdp_version", "1", "1"),
        ),
        "an 8-bit optimizer does not work with FSDP1's offload",
        "set `optimizer` to adamw_torch",
        before="0.20",
    ),
    Conflict(
        (on("activation_offloading"), off("gradient_checkpointing")),
        "activation offloading needs checkpointing",
        "set `gradient_checkpointing` to true",
        "0.12",
    ),
    *(
        Conflict(
            (on(key), Setting("rl", "dpo|kto|orpo|ipo"), Setting("fsdp_version", "2"), on("fsdp_config")),
            "quantised weights do not work with FSDP2 in preference training",
            f"remove `{key}`, or use DeepSpeed",
            "0.12",
        )
        for key in ("load_in_4bit", "load_in_8bit")
    ),
)
# Like any removed key, these are no finding while the version is unknown.
_REMOVED = (
    Conflict(
        (on("fsdp"),),
        "Axolotl no longer has FSDP1, which this list is for",
        "remove it, and keep `fsdp_config`",
        "0.20",
    ),
    Conflict(
        (Setting("fsdp_version fsdp_config.fsdp_version", "1"),), "Axolotl no longer has FSDP1", "set it to 2", "0.20"
    ),
)


@rule("error")
def axolotl_training_conflict(run: Run, machine: Machine) -> Findings:
    """Axolotl refuses these settings of the schedule, batch, evaluation, optimizer, kernels or tokenizer together.

    Example, bad (-) and good (+):

    ```diff sft.yaml
      base_model: Qwen/Qwen2.5-0.5B
      sequence_len: 2048
      micro_batch_size: 2
      learning_rate: 2.0e-5
      warmup_steps: 100
    - warmup_ratio: 0.1
    ```

        preflight check sft.yaml --target none

    Sources:
    - Axolotl 0.8 to 0.21, `utils/schemas/validation.py` and `config.py`.
    """
    keys, installed = run.keys("axolotl"), machine.packages.release("axolotl")
    yield from conflicts(keys, (*_TRAINING, *_REMOVED) if installed else _TRAINING, installed)
    datasets = keys.document.find("datasets")
    if installed and installed >= (0, 8) and datasets and isinstance(datasets.value, list):
        for kind in (dataset.at("type") for dataset in datasets.value):
            if kind and isinstance(kind.value, str) and kind.value.startswith("sharegpt"):
                yield Finding(
                    f"Axolotl no longer takes the data set type `{kind.value}`",
                    at=[node_fact("type", kind, str), machine.packages.get("axolotl")],
                    help="set `type` to chat_template, with `field_messages: conversations`",
                )
