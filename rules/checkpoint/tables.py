"""The parts of a config that hold the Trainer's arguments and Lightning's callbacks, wherever it keeps them."""

from collections.abc import Iterator

from preflight.core.document import Document, Node
from preflight.core.fact import shared_by_rules
from preflight.core.keys import Keys, NotApplicableError
from preflight.core.records import replace
from preflight.core.run import Run
from preflight_rules.trainer_keys import on_the_trainer


def tables_with(run: Run, *names: str) -> Iterator[Keys]:
    """Each table, in lists too, that has one of these keys."""
    keys = run.keys(run.dialect)
    tables, present = _tables(keys.document)
    if present.isdisjoint(names):
        return iter(())
    return (_rooted(keys, node) for node in tables if not node.children.keys().isdisjoint(names))


@shared_by_rules
def _tables(document: Document) -> tuple[list[Node], set[str]]:
    """With the keys of them all."""
    nodes, seen = [document.root], {}
    for node in nodes:
        if isinstance(node.value, (dict, list)) and id(node.value) not in seen:  # a YAML alias repeats one
            seen[id(node.value)] = node
            nodes += node.value if isinstance(node.value, list) else node.value.values()
    tables = [node for node in seen.values() if node.children]
    return tables, set().union(*(node.value for node in tables))


def trainer_arguments(run: Run, *names: str) -> Keys:
    """Where the Trainer gets these keys as they are written. Axolotl works its own out."""
    if run.dialect in ("hf", "llamafactory"):
        keys = on_the_trainer(run)
        if keys.document.has("train_type", "tuner_type", "sft_type") or "swift" in run.job.program.get(""):
            return replace(keys, unseen="ms-swift has defaults of its own")
        return keys
    if run.dialect == "generic" and (table := next(tables_with(run, *names), None)) is not None:
        on_the_trainer(run, "generic")
        return replace(table, unseen="the Trainer's default, which the script may change")
    raise NotApplicableError


def callbacks(run: Run, *classes: str) -> Iterator[tuple[Node, Keys]]:
    """Lightning's own callbacks of these classes, in its CLI's form or Hydra's: the class's name and its arguments."""
    for table in tables_with(run, "class_path", "_target_"):
        root = table.document.root
        name = root.at("class_path") or root.at("_target_") or root
        module, _, own = str(name.value if isinstance(name.value, str) else "").rpartition(".")
        if own in classes and (not module or module.startswith(("lightning.", "pytorch_lightning."))):
            yield name, _rooted(table, root.at("init_args") or root)


def _rooted(keys: Keys, node: Node) -> Keys:
    return replace(keys, document=replace(keys.document, root=node))
