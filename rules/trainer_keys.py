"""The arguments of transformers' Trainer and of Lightning's, in whichever config holds them."""

import re
from typing import Any, TypeVar

from preflight import Document, Fact, Machine, Run
from preflight.core import values
from preflight.core.fact import shared_by_rules
from preflight.core.keys import Keys, NotApplicableError
from preflight.core.records import replace
from preflight.core.run import ON_THE_TRAINER
from preflight.dialects.hf.scripts import LOOP_KEYS

T = TypeVar("T")

MICRO_BATCH = "per_device_train_batch_size micro_batch_size"


@shared_by_rules
def find_trainer(run: Run) -> Keys | None:
    """None where no Trainer runs. Where one is only assumed to, the rule that asks gives at most a warning."""
    keys = _arguments(run)
    return keys if keys is not None and run.config.trainer.get(True) else None


def _arguments(run: Run) -> Keys | None:
    """A script's own config may keep them in one of its sections."""
    keys = run.configs.get(run.dialect)
    if keys is None or "no_trainer" in run.job.program.get(""):
        return None
    document = keys.document
    if run.dialect in ON_THE_TRAINER:
        is_v1 = run.dialect == "llamafactory" and not document.has("model_name_or_path")
        return None if is_v1 or document.has(*LOOP_KEYS) else keys
    for section in document.root.children.values() if run.dialect == "generic" else ():
        if "per_device_train_batch_size" in section.children:
            return Keys(replace(document, root=section), "the script may set it")
    return None


def trainer(run: Run) -> Keys:
    """Without a Trainer, the rule does not apply."""
    if (keys := find_trainer(run)) is None:
        raise NotApplicableError
    return keys


def on_the_trainer(run: Run, *dialects: str) -> Keys:
    """As `run.keys`, by default for the frameworks on the Trainer, but not for a script that only borrows its names."""
    keys = run.keys(*(dialects or ON_THE_TRAINER))
    if not run.config.trainer.get(True):
        raise NotApplicableError
    return keys


def lowered(raw: object) -> str:
    return str(raw).lower()


def switch(keys: Keys, spellings: str) -> Fact[bool]:
    return keys.get(spellings, values.flag, False)


def is_stated(fact: Fact[Any]) -> bool:
    return fact.origin in ("written", "set")


def glance(fact: Fact[T], default: T) -> T:
    """The value, for a test that only ever keeps a rule quiet. The finding does not rest on it."""
    return fact._value if fact.known else default


def evaluates(keys: Keys) -> bool:
    """Whether the Trainer evaluates during the run. YAML reads a bare `no` as false."""
    return glance(keys.get("eval_strategy evaluation_strategy", lowered), "no") not in ("no", "false")


def is_grpo(run: Run) -> bool:
    """By the program's name, or by a key that no other trainer of TRL's first releases with it has."""
    return "grpo" in run.job.program.get("") or run.keys(run.dialect).document.has("num_generations")


def is_detector(run: Run) -> bool:
    """Known to be no transformer, as YOLO is. A model of images or sound is only assumed to be none."""
    return run.model.transformer.firm and not run.model.transformer.value


def is_megatron(run: Run) -> bool:
    """By its programs' names, with a flag that all of them demand."""
    program = run.job.program.get("")
    if run.dialect != "generic" or "pretrain_" not in program:
        return False
    is_named = re.fullmatch(r"(.*/)?pretrain_(gpt|bert|t5|mamba|vlm)\.py", program) is not None
    return is_named and run.keys("generic").document.has("micro_batch_size")


def lightning_version(document: Document, machine: Machine) -> str:
    """Empty when unknown. The two packages share their code and their numbers, and Hydra's target names one."""
    names = ["lightning", "pytorch-lightning"]
    if target := document.find("trainer._target_"):
        names = [str(target.value).partition(".")[0]]
    versions = {machine.packages.get(name).get("") for name in names} - {""}
    return versions.pop() if len(versions) == 1 else ""


def reaches_lightning(document: Document) -> bool:
    """Whether Lightning's CLI or Hydra hands the `trainer` section on as it is written."""
    text = str(document.root.plain())
    return document.has("_positional", "trainer._target_") or "'class_path'" in text or ".class_path'" in text
