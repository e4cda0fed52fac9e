"""Settings that name parts of the model."""

import re

from preflight import Finding, Findings, Run, rule
from preflight.catalog.architectures import Architecture, architectures
from preflight.core.errors import did_you_mean
from preflight.core.lazy import regex
from preflight_rules.model.loading import architecture_of, is_stock_program, loader_keys

_QUERIES = regex(r"q|query|q_(\w_)?(proj|lin)|\w*qkv\w*|query_key_value|c_attn|W_pack")
# With any of these, what is adapted does not depend on the targets alone.
_OTHER_TARGETS = (
    "lora_target_parameters target_parameters adapter_name_or_path lora_model_dir target_regex use_unsloth "
    "model_revision revision_of_model"
)


def _missing_targets(run: Run) -> tuple[Architecture, list[str], list[str]] | None:
    """The model, the targets that it lacks and those that it has. None where the targets are not plain names."""
    built, targets = architecture_of(run), run.lora.targets
    if not (built and built.projections and targets.span) or run.lora.rank.get(None) is None:
        return None
    names = targets.get(())
    if not names or not all(
        re.fullmatch(r"(?!(all|auto|default|none)($|_))\w+(\.\w+)*", each.lower()) for each in names
    ):
        return None
    if loader_keys(run).get(_OTHER_TARGETS).get("main") not in ("main", False):
        return None
    found = [each for each in names if (last := each.rpartition(".")[2]) in built.modules or last.isdigit()]
    return built, [each for each in names if each not in found], found


def _is_another_models(target: str) -> bool:
    return any(target.rpartition(".")[2] in other.projections for other in architectures().values())


@rule("error")
def lora_targets_not_in_model(run: Run) -> Findings:
    """None of LoRA's targets is a module of this model, so PEFT raises once the weights have loaded.

    Targets are most often copied from a recipe for another family. Patterns and unknown models are passed over.

    Example, bad (-) and good (+):

    ```diff sft.yaml
      model_name_or_path: EleutherAI/pythia-410m
      learning_rate: 2.0e-4
      use_peft: true
    - lora_target_modules: [q_proj, v_proj]
    + lora_target_modules: [query_key_value]
    ```

        preflight check sft.yaml --target none

    Sources:
    - PEFT, `tuners/tuners_utils.py`: `check_target_module_exists`.
    - https://github.com/hiyouga/LlamaFactory/issues/1785
    """
    if not (matched := _missing_targets(run)):
        return
    built, missing, found = matched
    # A script may have words of its own for groups of modules.
    if not found and (is_stock_program(run) or any(map(_is_another_models, missing))):
        yield Finding(
            f"{run.model.name} has no module named {' or '.join(missing)}",
            at=[run.lora.targets, run.model.name],
            help=f"set {run.lora.targets.spelling} to some of {', '.join(built.projections)}",
        )


@rule("warning")
def lora_target_skipped(run: Run) -> Findings:
    """PEFT passes over a target that the model lacks, so less is adapted than the config says.

    This is a warning when the queries were meant to be adapted and are not, as with Llama's names on Phi-3, or when a
    name is no model's at all. Otherwise it is a note, since one list often serves several models.

    Example, bad (-) and good (+):

    ```diff sft.yaml
      model_name_or_path: microsoft/Phi-3-mini-4k-instruct
      learning_rate: 2.0e-4
      use_peft: true
    - lora_target_modules: [q_proj, k_proj, v_proj, o_proj]
    + lora_target_modules: [qkv_proj, o_proj]
    ```

        preflight check sft.yaml --target none

    Sources:
    - PEFT, `tuners/tuners_utils.py`: `inject_adapter` raises only when nothing matches.
    """
    if not (matched := _missing_targets(run)):
        return
    built, missing, found = matched
    if not (missing and found):
        return
    loses_queries = any(map(_QUERIES.fullmatch, missing)) and not any(map(_QUERIES.fullmatch, found))
    unheard_of = [each for each in missing if not _is_another_models(each)]
    hint = did_you_mean(unheard_of[0], built.projections) if unheard_of else ""
    yield Finding(
        f"{run.model.name} has no {' or '.join(missing)}{hint}, so LoRA adapts only {', '.join(found)}",
        at=[run.lora.targets, run.model.name],
        help=f"choose {run.lora.targets.spelling} from {', '.join(built.projections)}",
        severity=None if loses_queries or hint else "note",
    )


@rule("error")
def wrap_class_not_in_model(run: Run) -> Findings:
    """FSDP is told to wrap a class that this model does not have, and raises once the weights have loaded.

    A name that is no listed model's, and unlike any class of this one, may be the script's own and is passed over.

    Example, bad (-) and good (+):

    ```diff sft.yaml
      model_name_or_path: Qwen/Qwen2.5-7B
      learning_rate: 2.0e-5
      fsdp: full_shard auto_wrap
      fsdp_config:
    -   transformer_layer_cls_to_wrap: LlamaDecoderLayer
    +   transformer_layer_cls_to_wrap: Qwen2DecoderLayer
    ```

        preflight check sft.yaml --target none

    Sources:
    - accelerate, `utils/dataclasses.py`: `set_auto_wrap_policy`, and `utils/fsdp_utils.py`.
    - https://github.com/lm-sys/FastChat/issues/1235
    """
    wrapped, built = run.parallel.wrap_classes, architecture_of(run)
    if not (built and built.layers and wrapped.known):
        return
    for name in wrapped.value:
        if name in built.classes:
            continue
        is_miscased = name.lower() in map(str.lower, built.classes)
        if is_miscased or any(name in other.layers for other in architectures().values()):
            yield Finding(
                f"{run.model.name} has no {name}",
                at=[wrapped, run.model.name],
                help=wrapped.set_to(next((each for each in built.layers if "Embed" not in each), built.layers[0])),
            )
