"""Models that do not fit in fp16's range."""

from preflight import Finding, Findings, Run, rule
from preflight.core.lazy import regex
from preflight_rules.trainer_keys import glance

# Matched against the model's type and name. Runs of these in fp16 are widely reported to end in NaN.
_OVERFLOWS = regex(
    r"(?<![a-z])(u?m|long-?|by|code)?t5(?![a-z]|-(small|base))|(flan-|m)t5|(?<![a-z])(ul2|t0(pp?|_3b)?)(?![a-z\d])"
    r"|gemma|gpt[-_]oss|qwen3(_moe|[._]5)|glm4_moe|qwen2(\.5)?-(vl-)?(7|72)b|(?<![a-z])mamba"
)
# These were trained in bf16 too, yet most often hold up under autocast.
_TRAINED_IN_BF16 = regex(r"llama-?3|mistral|mixtral|qwen|falcon|olmo|phi-?[34]|smollm|granite")


@rule("warning")
def fp16_overflows_model(run: Run) -> Findings:
    """This model's activations pass 65,504, the largest fp16 number, so its loss turns NaN or shows as 0.

    Loss scaling does not help, since the overflow is in the forward pass. The rule knows the T5 family, Gemma,
    gpt-oss, Mamba, Qwen2 at 7B and 72B, and the later Qwen and GLM mixtures of experts. Other models that were trained
    in bf16, such as Llama 3 and Mistral, get a warning when all their weights train in fp16, as under DeepSpeed, and
    otherwise a note.

    Example, bad (-) and good (+):

    ```diff sft.yaml
      model_name_or_path: google/flan-t5-large
      learning_rate: 1.0e-4
    - fp16: true
    + bf16: true
    ```

        preflight check sft.yaml --target none

    Sources:
    - https://github.com/huggingface/transformers/pull/10956
    - https://github.com/QwenLM/Qwen3/issues/670
    - https://github.com/unslothai/unsloth/pull/5074
    """
    compute, model = run.precision.compute, run.model
    if compute.get("") != "fp16" or not model.pretrained.get(True):
        return
    kind = model.type.get("")
    name = (model.base.get("") or model.name.get("")).rstrip("/").rpartition("/")[2]
    if _OVERFLOWS.search(name.lower()) or (kind != "t5" and _OVERFLOWS.search(kind)):
        yield Finding(
            f"{model.name.get(kind)} overflows in fp16",
            at=[compute, model.name],
            help="compute in bf16 on an A100 or later, and otherwise in fp32",
        )
    elif _TRAINED_IN_BF16.search(name.lower()):
        is_cast_whole = run.precision.weights.get("") == "fp16" and glance(run.lora.rank, 1) is None
        yield Finding(
            f"{model.name.get(name)} was trained in bf16, and may overflow in fp16",
            at=[compute, model.name],
            help="compute in bf16 on an A100 or later",
            severity=None if is_cast_whole else "note",
        )
