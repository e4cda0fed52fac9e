"""When Lightning saves: the ModelCheckpoint callbacks, or the one that it adds where there is none."""

from typing import Any

from preflight.core import values
from preflight.core.document import Node
from preflight.core.fact import Fact, assume, derive, restate
from preflight.core.records import replace
from preflight.core.tree import put
from preflight.dialects.lightning.layout import class_name
from preflight.dialects.lightning.trainer import USUAL, unread
from preflight.dialects.reader import Reader
from preflight.dialects.switches import lenient

_ARGUMENTS = "ModelCheckpoint"
_SAVER_KEYS = frozenset({"dirpath", "save_top_k", "save_last", "every_n_train_steps", "every_n_epochs"})


def read_saving(reader: Reader) -> None:
    run, checkpoint = reader.run, reader.run.checkpoint
    callbacks = _callbacks(reader)
    for callback in callbacks:
        if any(word in class_name(callback).lower() for word in ("freez", "finetun")):
            run.model.frozen = unread(callback, f"`{class_name(callback)}` may freeze weights")
    tables = [each.at("init_args") or replace(each, value={}) for each in callbacks if _is_saver(each)]
    # `add_lightning_class_args` gives a callback a section of its own.
    tables += [node for node in reader.document.root.children.values() if len(node.children.keys() & _SAVER_KEYS) > 1]
    savers = [reader.of(replace(reader.document, root=put(reader.document.root, (_ARGUMENTS,), t))) for t in tables]

    folders = (_get(saver, "dirpath", str) for saver in savers)
    checkpoint.dir = next((each for each in folders if each.span), reader.get("trainer.default_root_dir", str))
    switch = reader.get("trainer.enable_checkpointing", values.flag)
    active = [saver for saver in savers if _kept(saver).get(1) != 0]
    if not switch.get(True):
        checkpoint.enabled = switch
    elif savers and not active:
        checkpoint.enabled = derive(bool, _kept(savers[0]))
    elif active:
        _read_savers(active)
    else:
        checkpoint.enabled, checkpoint.interval = assume(True, USUAL), assume(None, USUAL)
        if reader.get("trainer.check_val_every_n_epoch", values.whole, 1).get(0) == 1:
            checkpoint.interval_epochs = assume(1, USUAL)


def _callbacks(reader: Reader) -> list[Node]:
    nodes = filter(None, (reader.document.find(key) for key in ("trainer.callbacks", "trainer.callbacks+")))
    return [each for node in nodes for each in (node.value if isinstance(node.value, list) else [node])]


def _is_saver(callback: Node) -> bool:
    return class_name(callback).endswith("ModelCheckpoint")


def _get(saver: Reader, argument: str, parse: values.Parser[Any], **default: Any) -> Fact[Any]:
    return replace(saver.get(f"{_ARGUMENTS}.{argument}", parse, **default), key=argument)


def _kept(saver: Reader) -> Fact[int | None]:
    """None for all of them."""
    best = _get(saver, "save_top_k", lambda raw: None if str(raw) == "-1" else values.whole(raw), default=1)
    last = _get(saver, "save_last", lambda raw: str(raw).lower() == "true", default=False)
    return derive(lambda best, last: None if best is None else best + last, best, last)


def _read_savers(savers: list[Reader]) -> None:
    checkpoint = savers[0].run.checkpoint
    kept = [_kept(saver) for saver in savers]
    checkpoint.keep = derive(lambda *counts: None if None in counts else sum(counts), *kept)
    steps: list[Fact[int]] = []
    epochs: list[Fact[int]] = []
    timed = False
    for saver in savers:
        by_steps: Fact[int] = _get(saver, "every_n_train_steps", values.whole)
        by_epochs: Fact[int] = _get(saver, "every_n_epochs", values.whole)
        by_time = _get(saver, "train_time_interval", bool)
        timed = timed or by_time.span is not None
        if by_time.span and len(savers) == 1:
            checkpoint.interval_seconds = _get(lenient(saver), "train_time_interval", values.duration)
        for found, cadence in ((steps, by_steps), (epochs, by_epochs)):
            if cadence.span and cadence.get(1) != 0:
                found.append(cadence)
        if not (by_steps.span or by_epochs.span or by_time.span):
            epochs.append(Fact(1, "default", key="every_n_epochs"))
    checkpoint.enabled = derive(lambda *_: True, *(count for count in kept if count.known))
    if timed or (steps and epochs):  # when the first save comes depends on the speed, or on the size of the data
        reason = "a checkpoint is saved by the clock" if timed else "checkpoints are saved both by steps and by epochs"
        checkpoint.interval = checkpoint.interval_epochs = Fact.unknown(reason=reason)
        return
    checkpoint.interval = min(steps, key=lambda each: each.get(0), default=restate(checkpoint.enabled, None))
    checkpoint.interval_epochs = min(epochs, key=lambda each: each.get(0), default=Fact.unknown())
