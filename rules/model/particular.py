"""Faults of particular models."""

import re

from preflight import Finding, Findings, Machine, Run, rule
from preflight.core.lazy import regex

# T5 checkpoints whose output head is not their input embedding.
UNTIED_T5 = regex(r"flan-(t5|ul2)|t5[-_]v1[._]1|t5-.*lm-adapt|(?<![a-z])(mt5|umt5|byt5)", re.IGNORECASE)


@rule("note")
def unknown_model(run: Run, machine: Machine) -> Findings:
    """The model's size is unknown, so nothing says whether the run fits on these GPUs.

    The name is no folder with a `config.json`, is not in the Hugging Face cache or the catalogue, and holds no size.
    `--set model.base=HUB_ID` names a catalogued model of the same shape, and `--set model.params=COUNT` gives the size
    alone. Either can be kept under `facts` in the settings. Both are for transformers over tokens: any other model,
    YOLO apart, is not estimated.

    Example, bad (-) and good (+):

    ```diff finetune.yaml
    - model_name_or_path: our-lab/assistant
    + model_name_or_path: Qwen/Qwen2.5-0.5B
      learning_rate: 2.0e-5
    ```

        preflight check finetune.yaml --target 1xH100

    Sources:
    - preflight, `catalog/models.csv`.
    """
    model = run.model
    has_gpus = bool(machine.gpus.get(()))
    if model.params.known or not (model.name.known and model.transformer.get(True) and has_gpus):
        return
    advice = "give its size with --set model.params=COUNT, or a model of its shape with --set model.base=HUB_ID"
    if run.dialect in ("generic", "lightning") and not run.data.seq_len.known:  # nothing says that it reads tokens
        advice = f"if it is a transformer over tokens, {advice}; if not, --set model.transformer=false ends this note"
    yield Finding(
        f"the model `{model.name}` is unknown, so memory was not checked",
        at=[model.name],
        help=advice,
    )


@rule("warning")
def t5_resize_embeddings(run: Run, machine: Machine) -> Findings:
    """Resizing a T5 v1.1 model's embeddings ties its output head to them, which throws the trained head away.

    T5 v1.1, Flan-T5, mT5 and ByT5 have a separate head, but transformers 5 marks every T5 as tied. On a CPU, resizing
    google/flan-t5-small took its loss from 5.0 to 538 under transformers 5.6.0 and 5.27.1, and left it at 5.0 under
    4.57.6. The original T5 is not affected. There is seldom any need to resize, since the sentinel tokens can
    serve as placeholders.

    Example, bad (-) and good (+):

    ```diff finetune.toml
      [model]
      name = "google/flan-t5-large"
    - resize_token_embeddings = true
    + resize_token_embeddings = false
      [train]
      lr = 1e-4
    ```

        preflight check finetune.toml --target none

    Sources:
    - transformers, `models/t5/configuration_t5.py`: `tie_word_embeddings` is forced to true.
    - A research cluster's incident log, November 2026: the first loss went from 1.3 to about 800.
    """
    model, version = run.model, machine.packages.release("transformers")
    if not model.resize_embeddings.get(True) or (version and version < (5,)):
        return
    untied = UNTIED_T5.search(model.name.value) or (model.type.get("") == "t5" and not model.tied.get(True))
    if untied and model.resize_embeddings.value:
        yield Finding(
            f"resizing the embeddings of {model.name} replaces its output head"
            + ("" if version else " on transformers 5 and later"),
            at=[model.resize_embeddings, model.name],
            help=f"{model.resize_embeddings.set_to(False)}, and use the <extra_id_N> tokens as placeholders",
        )


@rule("note")
def bart_large_nan(run: Run) -> Findings:
    """facebook/bart-large has been seen to give NaN from the second step, even in fp32, where bart-base trained well.

    This rests on one report, under transformers 5.22, whose cause was never found. The stand-in of `preflight dry-run`
    has random weights, so it cannot show this.

    Example, bad (-) and good (+):

    ```diff finetune.yaml
    - model_name_or_path: facebook/bart-large
    + model_name_or_path: facebook/bart-base
      learning_rate: 2.0e-5
    ```

        preflight check finetune.yaml --target none

    Sources:
    - A research cluster's incident log, November 2026.
    """
    name = run.model.name
    if name.get("").lower().rstrip("/").rpartition("/")[2] == "bart-large":
        yield Finding(
            f"{name} has given NaN losses from its second step",
            at=[name],
            help=f"watch the loss of the first few steps; if it is NaN, {name.set_to('facebook/bart-base')}",
        )
