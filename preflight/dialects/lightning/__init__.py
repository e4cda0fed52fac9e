"""Lightning CLI. `trainer` is Lightning's; the keys of `model` and `data` are the user's own. Read in 2.6."""

from preflight.core.document import Document, Node
from preflight.core.records import replace
from preflight.core.tree import removed
from preflight.dialects import generic
from preflight.dialects.dialect import JSONARGPARSE, Dialect
from preflight.dialects.lightning.layout import OTHER_COMMANDS, as_parsed, with_files
from preflight.dialects.lightning.saving import read_saving
from preflight.dialects.lightning.trainer import ARGUMENTS, read_accelerator, read_trainer
from preflight.dialects.reader import Reader

_SECTIONS = frozenset({"trainer", "model", "data", "optimizer", "lr_scheduler", "ckpt_path", "_positional"})
_TRAINERS = tuple(
    f"{package}.{module}Trainer"
    for package in ("lightning", "lightning.pytorch", "pytorch_lightning")
    for module in ("", "trainer.", "trainer.trainer.")
)


def recognises(document: Document) -> bool:
    words = document.find("_positional")
    commands = [word.value for word in words.value] if words and isinstance(words.value, list) else []
    if document.has("defaults", "trainer._target_") or any(word in OTHER_COMMANDS for word in commands):
        return False
    if "fit" not in commands and not any("trainer" in key[-1] or "class_path" in key[-1] for key, _ in document.keys):
        return False
    parsed = replace(document, root=as_parsed(document.root))
    trainer = parsed.find("trainer")
    arguments = trainer.children.keys() if trainer else set()
    is_trainer = 2 * len(arguments & ARGUMENTS) > len(arguments)
    if "fit" in commands:
        return is_trainer or _names_a_class(parsed.find("model"))
    if not is_trainer:
        if arguments or not parsed.has("model.class_path"):
            return False
        return parsed.has("data.class_path") or generic.DIALECT.recognises(parsed)
    if parsed.has("seed_everything", "model.class_path", "data.class_path") or _names_a_class(trainer):
        return True
    return arguments <= ARGUMENTS and parsed.has("model") and parsed.root.children.keys() <= _SECTIONS


def _names_a_class(node: Node | None) -> bool:
    return node is not None and "'class_path'" in str(node.plain())


def read(reader: Reader) -> None:
    root = with_files(reader)
    reader = reader.of(replace(reader.document, root=root))
    read_trainer(reader)
    read_saving(reader)
    generic.DIALECT.read(reader.of(replace(reader.document, root=removed(root, ("trainer",)))))
    run = reader.run
    if not run.batch.total.known:
        run.sheet.fill("batch.micro", run.batch.size.assumed("in Lightning, each process usually loads this many"))


def offer_instantiated(reader: Reader) -> None:
    """Where Hydra builds Lightning's own Trainer, that section is Lightning's, whoever reads the rest."""
    trainer, target = reader.document.find("trainer"), reader.document.find("trainer._target_")
    if trainer and target and target.value in _TRAINERS:
        section = replace(trainer, key_span=trainer.key_span or target.key_span)  # a group's file does not name it
        root = replace(reader.document.root, value={"trainer": section})
        reader.of(replace(reader.document, root=root)).offer_keys(DIALECT.name)
        read_accelerator(reader)


DIALECT = Dialect("lightning", recognises, read, loader=JSONARGPARSE, in_order=True)
