"""Adapters that do not train what the config suggests."""

from preflight import Finding, Findings, Run, rule
from preflight.core import values
from preflight_rules.conflicts import Conflict, Setting, conflicts, on
from preflight_rules.model.loading import is_stock_program

_QUANTIZED = on("quantization_bit")
_NOT_WHEN_QUANTIZED = (
    *(
        Conflict((on(key), _QUANTIZED), f"`{key}` does not work on a quantised model", f"remove `{key}`")
        for key in ("pissa_init", "resize_vocab")
    ),
    Conflict(
        (on("create_new_adapter"), on("adapter_name_or_path"), _QUANTIZED),
        "an adapter cannot be merged into quantised weights to make way for a new one",
        "merge it into the unquantised model first",
    ),
    Conflict(
        (Setting("adapter_name_or_path", ".+,.+"), _QUANTIZED),
        "a quantised model takes one adapter",
        "merge the others into the unquantised model first",
    ),
)


@rule("warning")
def lora_not_switched_on(run: Run) -> Findings:
    """LoRA's settings do nothing without the key that switches it on, so every weight trains, often at LoRA's rate.

    A switch that is written and off is taken to be meant.

    Example, bad (-) and good (+):

    ```diff train.sh
      trl sft --model_name_or_path Qwen/Qwen2.5-0.5B --learning_rate 2e-4 \\
    -   --lora_r 16
    +   --lora_r 16 --use_peft
    ```

        preflight check train.sh --target none

    Sources:
    - TRL, `trainer/utils.py`: `get_peft_config`; Axolotl, `loaders/adapter.py`.
    """
    keys = run.keys("hf", "axolotl")
    switch, value = ("adapter", "lora") if run.dialect == "axolotl" else ("use_peft", True)
    rank = keys.get("lora_r", values.count)
    if rank.known and is_stock_program(run) and not keys.document.has(switch):
        absent = keys.get(switch, default=None)
        if absent.value is None:
            yield Finding(f"{rank.spelling} is set, but no adapter is", at=[rank], help=absent.set_to(value))


@rule("error")
def lora_targets_in_one_string(run: Run) -> Findings:
    """TRL does not split LoRA's targets at commas. PEFT takes the text as one pattern, matches nothing and raises.

    Example, bad (-) and good (+):

    ```diff train.sh
      trl sft --model_name_or_path Qwen/Qwen2.5-0.5B --learning_rate 2e-4 --use_peft \\
    -   --lora_target_modules q_proj,v_proj
    +   --lora_target_modules q_proj v_proj
    ```

        preflight check train.sh --target none

    Sources:
    - TRL, `trainer/model_config.py`; PEFT, `tuners/tuners_utils.py`: `check_target_module_exists`.
    """
    written = run.keys("hf").get("lora_target_modules", lambda raw: raw if isinstance(raw, str) else "")
    text = written.get("")
    is_joined = "," in text and not set(text) & set("{|[")
    if is_joined and is_stock_program(run) and run.lora.rank.value:
        yield Finding(
            f"`{text}` is read as the name of one module",
            at=[written],
            help="give the names apart by spaces on the command line, or as a list in a file",
        )


@rule("error")
def new_tokens_not_trained(run: Run) -> Findings:
    """LoRA leaves the embeddings and the head frozen, so tokens that are added keep random vectors.

    Axolotl refuses that. ms-swift trains on, and the model never learns to write the tokens, so there it is a warning.

    Example, bad (-) and good (+):

    ```diff axolotl.yml
      base_model: Qwen/Qwen2.5-7B
      adapter: lora
      lora_r: 16
      tokens: ["<think>"]
    + lora_modules_to_save: [embed_tokens, lm_head]
      micro_batch_size: 1
    ```

        preflight check axolotl.yml --target none

    Sources:
    - Axolotl, `loaders/utils.py`: `check_model_config`.
    - https://github.com/modelscope/ms-swift/issues/5998
    """
    keys, is_axolotl = run.keys("axolotl", "hf"), run.dialect == "axolotl"
    tokens = keys.get("tokens" if is_axolotl else "new_special_tokens", bool)
    if not tokens.get(False) or not run.lora.rank.value:
        return
    if not is_axolotl and any("embed" in target for target in run.lora.targets.get(())):
        return
    saved = keys.get("lora_modules_to_save" if is_axolotl else "modules_to_save", bool, False)
    if not saved.value:
        yield Finding(
            "tokens are added, but their embeddings do not train",
            at=[tokens, run.lora.rank],
            help=f"list the embeddings and the head under {saved.spelling}; in most models, embed_tokens and lm_head",
            severity=None if is_axolotl else "warning",
        )


@rule("error")
def option_not_with_quantization(run: Run) -> Findings:
    """These options rewrite the base weights, which cannot be done once they are quantised. LLaMA-Factory refuses.

    Example, bad (-) and good (+):

    ```diff sft.yaml
      model_name_or_path: Qwen/Qwen2.5-7B
      finetuning_type: lora
      do_train: true
      quantization_bit: 4
    - resize_vocab: true
    ```

        preflight check sft.yaml --target none

    Sources:
    - LLaMA-Factory, `hparams/parser.py`: `_verify_model_args`.
    """
    yield from conflicts(run.keys("llamafactory"), _NOT_WHEN_QUANTIZED)
