"""What the program around the Trainer changes: the example scripts, ms-swift, and a project's own code."""

import re

from preflight.core import values
from preflight.core.document import Document
from preflight.core.fact import Fact, assume, derive, restate
from preflight.core.lazy import regex
from preflight.dialects.hf.arguments import attention_backend, whole_or_off
from preflight.dialects.reader import Reader
from preflight.dialects.switches import lenient

_TRL_VERBS = "sft|dpo|grpo|kto|reward|rloo"
TRL_PROGRAMS = rf"trl ({_TRL_VERBS})|trl\.scripts\.({_TRL_VERBS})|(.*/)?trl/scripts/({_TRL_VERBS})\.py"
SWIFT_PROGRAMS = r"swift (sft|pt|rlhf)|swift\.cli\.(sft|pt|rlhf)|(.*/)?swift/cli/(sft|pt|rlhf)\.py"
# Only in their own folder: a copy of run_clm.py elsewhere is most often an edited one.
_EXAMPLES = r"(.*/)?examples/pytorch/[\w-]+/run_\w+\.py"

_TASKS = "clm|mlm|plm|glue|ner|qa|swag|summarization|translation|xnli"
_EXAMPLE_NAMES = rf"(.*/)?run_({_TASKS})\.py"
_SAVES_MEMORY = regex(
    r"peft|lora|quantiz|bitsandbytes|requires_grad|device_map|dtype=torch\.b?float16|\.half\(", re.IGNORECASE
)

LOOP_KEYS = ("checkpointing_steps", "num_warmup_steps", "with_tracking")
_SWIFT_TUNER = "tuner_type train_type sft_type"
_SWIFT_EXTRAS = r"plugin|custom_|galore|optimizer|tuner_backend|adapters|resume|load_args|device_map|max_memory"
_UP_TO_THE_CODE = (
    "lora.rank",
    "model.frozen",
    "model.quantized_bits",
    "memory.offload",
    "parallel.model_split",
    "optim.name",
)


def has_own_loop(reader: Reader) -> bool:
    """The no-Trainer examples and their descendants, such as open-instruct, borrow the Trainer's names."""
    return "no_trainer" in reader.job.program or reader.document.has(*LOOP_KEYS)


def read_own_loop(reader: Reader) -> None:
    run = reader.run
    if run.optim.fused.origin == "assumed":
        run.optim.fused = assume(False, "the script builds a plain AdamW")
    every = lenient(reader).get("checkpointing_steps", lambda raw: None if raw == "epoch" else whole_or_off(raw))
    if every.get(0) != 0:
        run.checkpoint.enabled, run.checkpoint.interval = restate(every, True), every
        if every.value is None:
            run.checkpoint.interval_epochs = restate(every, 1)
    elif every.span is None and re.fullmatch(_EXAMPLES, reader.job.program):
        run.checkpoint.enabled = Fact(False, "default", key=every.key)
        run.checkpoint.interval = Fact(None, "default", key=every.key)


def is_swift(document: Document, program: str = "") -> bool:
    return bool(re.fullmatch(SWIFT_PROGRAMS, program)) or (
        document.has("model", "model_id_or_path") and document.has(*_SWIFT_TUNER.split()) and document.has("dataset")
    )


def read_swift(reader: Reader) -> None:
    """ms-swift trains LoRA unless told otherwise, and picks the accumulation from the number of GPUs."""
    run, script, why = reader.run, lenient(reader), "ms-swift's default"
    tuner = script.get(_SWIFT_TUNER, values.text, "lora")
    if tuner.get("") == "lora":
        run.lora.rank = script.get("lora_rank", values.count, 8)
        run.sheet.fill("lora.targets", Fact(("all-linear",), "default"))
    else:
        run.lora.rank = restate(tuner, None)
        if tuner.get("") != "full":
            run.model.frozen = Fact.unknown(reason=f"it is up to {tuner.spelling}")
    if run.batch.accumulation.origin == "default":
        run.batch.accumulation = Fact.unknown(reason="ms-swift aims at 16 rows a step", key=run.batch.accumulation.key)
    run.sheet.fill("attention.backend", script.get("attn_impl", attention_backend))
    run.sheet.fill("precision.weights", assume("bf16", "the checkpoint's own type"))
    run.sheet.fill("precision.compute", derive(lambda weights: weights, run.precision.weights))
    usual = {"batch.micro": 1, "memory.checkpointing": True, "optim.lr": 1e-5 if tuner.get("") == "full" else 1e-4}
    for name, value in usual.items():
        run.sheet.fill(name, assume(value, why))


def example_of(reader: Reader) -> str:
    """The `clm` of a program that is named like an example of transformers, or nothing."""
    match = re.fullmatch(rf"(?:.*/)?run_((?:{_TASKS})(?:_no_trainer)?)\.py", reader.job.program)
    return match[1] if match else ""


def own_code(reader: Reader) -> list[str]:
    """The text of the program's file, where it was found."""
    return [file.source.text for file in reader.job.files.read.values() if file.format == "python"]


def is_stock(reader: Reader) -> bool:
    """Whether the program does what its flags say and no more."""
    program = reader.job.program
    is_plain_copy = re.fullmatch(_EXAMPLE_NAMES, program) and not any(map(_SAVES_MEMORY.search, own_code(reader)))
    return bool(is_plain_copy or re.fullmatch(f"{TRL_PROGRAMS}|{_EXAMPLES}", program))


def doubt_own_code(reader: Reader) -> None:
    """A project's script may add LoRA, freeze, quantise or spread the model without any flag saying so."""
    program, sheet = reader.job.program, reader.run.sheet
    if not program or is_stock(reader):
        return
    is_plain_swift = re.fullmatch(SWIFT_PROGRAMS, program) and not reader.hints_at(_SWIFT_EXTRAS, in_names=True)
    # Without a launcher, ms-swift spreads the model over the GPUs.
    for name in ("parallel.model_split",) if is_plain_swift else _UP_TO_THE_CODE:
        if sheet[name].origin == "default":
            sheet[name] = sheet[name].assumed(f"no flag sets it, but {program} may")
    if not re.fullmatch(SWIFT_PROGRAMS, program):
        from preflight.dialects.hf.own_script import read_script

        read_script(reader)
    if re.search(r"train_(mem|xformers)\.py", program):  # LLaVA's and FastChat's entry for fused attention
        sheet.fill("attention.backend", assume("flash", f"{program} usually patches it in"))
