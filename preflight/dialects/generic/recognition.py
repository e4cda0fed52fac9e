"""Whether a file or a command's flags describe a training run."""

import re
from pathlib import PurePath

from preflight.core.document import Document
from preflight.core.matching import Names, name_pattern
from preflight.dialects.generic.keys import TRAINING
from preflight.dialects.generic.leaves import Leaf, leaves_of
from preflight.dialects.hf import only_predicts

# Other kinds of file that may quote a run's settings. A file is one when it has a key of each group.
_OTHER_KINDS = (
    (("distributed_type",),),  # accelerate's launcher settings
    (("apiVersion",), ("kind",)),  # Kubernetes
    (("jobs",), ("on",)),  # a GitHub workflow
    (("services",),),  # Docker Compose
    (("transformers_version", "_diffusers_version", "log_history"),),  # saved beside a model's weights
    (("_step",), ("_runtime", "_timestamp")),  # the summary of a Weights & Biases run
    (("method", "program"), ("parameters",)),  # a Weights & Biases sweep
    (("hydra.sweeper.params", "hydra.sweeper.search_space"),),
)
# Inference and serving configs have batches, lengths and models too, but none of these.
_ONLY_IN_TRAINING = frozenset({"optim.lr", "optim.name", "schedule.warmup_steps", "batch.accumulation"})
_BATCH_SIZES = frozenset({"batch.micro", "batch.size", "batch.total"})
_OTHER_RATES = r"base_(lr|learning_rate)|lr0|blr"
_NO_TRAINING = r"(eval|evaluate|test|inference|predict)_only|only_(eval|test)|skip_train(ing)?"
_OTHER_USE = r"evals?|evaluate|evaluation|infer|inference|predict|prediction|generate|generation|demo|serve|serving"
_OTHER_FOLDERS = frozenset({"eval", "evals", "evaluation", "inference"})


def recognises(document: Document) -> bool:
    if any(all(document.has(*group) for group in kind) for kind in _OTHER_KINDS):
        return False
    leaves = leaves_of(document)
    return _states_a_run(document, leaves) and not _is_for_other_use(document, leaves)


def _states_a_run(document: Document, leaves: list[Leaf]) -> bool:
    facts = {row.fact for leaf in leaves for row in leaf.spellings}
    if (names := Names([leaf.name for leaf in leaves])).matching(_OTHER_RATES):
        facts.add("optim.lr")
    if names.matching("update_freq"):
        facts.add("batch.accumulation")
    groups = {name.partition(".")[0] for name in facts}
    if "optim.lr" in facts:
        return len(facts) >= 2
    if "batch.accumulation" in facts and facts & _BATCH_SIZES:
        return True
    if document.format != "flags" and facts >= {"parallel.pipeline", "model.layers", "data.seq_len"}:
        return True  # the model's part of a config that is merged at launch
    trains = facts & _ONLY_IN_TRAINING or any(leaf.is_within(TRAINING.removesuffix("|run")) for leaf in leaves)
    has_length = "schedule.epochs" in facts or (document.format == "flags" and "schedule.steps" in facts)
    return bool(trains or has_length) and "batch" in groups and len(groups) >= 2


def _is_for_other_use(document: Document, leaves: list[Leaf]) -> bool:
    """A trainer often evaluates with the config that it trains with, and one switch or a few keys over it."""
    switched_on = [
        leaf for leaf in leaves if isinstance(value := leaf.node.value, bool | str) and str(value).lower() == "true"
    ]
    if any(name_pattern(_NO_TRAINING).matches(leaf.name) for leaf in switched_on):
        return True
    if only_predicts(document):
        return True
    if any(
        leaf.key in ("mode", "stage") and re.fullmatch(f"{_OTHER_USE}|test", str(leaf.node.value)) for leaf in leaves
    ):
        return True
    if document.format == "flags" or not _is_named_for_other_use(PurePath(document.source.name)):
        return False
    if any(leaf.name == "evaluate" for leaf in switched_on):
        return True
    is_composed = any(leaf.node.span.source is not document.source for leaf in leaves)
    own = [leaf for leaf in leaves if leaf.node.span.source is document.source]
    return is_composed and not any(row.fact in _ONLY_IN_TRAINING for leaf in own for row in leaf.spellings)


def _is_named_for_other_use(path: PurePath) -> bool:
    if re.search(r"train|fine_?tun|sft", path.stem.lower()):
        return False
    in_name = any(map(name_pattern(_OTHER_USE).matches, re.split(r"[\W_]+", path.stem.lower())))
    return in_name or not _OTHER_FOLDERS.isdisjoint(path.parts[-4:-1])
