"""Ultralytics (YOLOv8 and later): cfg files, args.yaml, `yolo train` and `.train(...)`. Read in 8.4.190."""

import re

from preflight.core import values
from preflight.core.document import Document
from preflight.core.fact import Fact, derive, restate
from preflight.core.lazy import regex
from preflight.core.records import replace
from preflight.core.tree import merged
from preflight.dialects import yolo
from preflight.dialects.dialect import PYYAML, Dialect
from preflight.dialects.reader import Key, Reader

PROGRAMS = r"(yolo|ultralytics) train"

KEYS = (
    Key("model.name", "model"),
    Key("model.frozen", "freeze", False, yolo.is_on),
    Key("schedule.epochs", "epochs", 100),
    Key("data.image_size", "imgsz", 640, lambda raw: max(map(values.count, yolo.devices(raw)))),
    Key("data.workers", "workers", 8),
    Key("data.cached", "cache", False, yolo.is_in_ram),
)

# Keys that YOLOv5's hyperparameter files lack, and keys that only they have.
_OWN_KEYS = ("task", "mode", "dfl", "nbs", "close_mosaic", "imgsz", "batch")
_YOLOV5_KEYS = ("anchor_t", "obj_pw", "noautoanchor", "batch_size", "weights")
_MODEL = regex(r"yolo(?!v5\w*-cls)|rtdetr")  # YOLOv5's own classifier takes `--model` too
_AMP = values.choice({"fp16": "true", "bf16": "bf16", "fp32": "false"})


def recognises(document: Document) -> bool:
    settings = {key: node.value for key, node in document.root.children.items()}
    if settings.get("mode", "train") != "train" or document.has(*_YOLOV5_KEYS):
        return False
    if any(isinstance(settings.get(key), list | dict) for key in ("model", "lr0", "batch", "epochs")):
        return False  # a search space, or another trainer's sections
    if document.has("lr0") and document.has(*_OWN_KEYS):
        return document.has("lrf", "imgsz")
    names_yolo = bool(_MODEL.search(str(settings.get("model")).lower()))
    if (document.has("epochs") and (names_yolo or "mode" in settings)) or (names_yolo and "mode" in settings):
        return document.has("imgsz") or (names_yolo and document.has("batch", "data") and not document.has("img"))
    return all(document.has(key) for key in ("epochs", "imgsz", "batch", "data"))


def read(reader: Reader) -> None:
    on_command_line = reader.document.format == "flags"
    unread = ""
    if on_command_line and (cfg := reader.document.find("cfg")) is not None and cfg.value is not None:
        if file := reader.linked("cfg", "yaml"):
            reader = reader.of(replace(reader.document, root=merged(file.document.root, reader.document.root)))
        else:
            unread = "the `cfg` file was not read"
    run = reader.run
    reader.apply(KEYS)
    reader.defaults(yolo.ALWAYS)
    _read_weights(reader)
    _read_optimizer(reader)
    gpus = yolo.read_devices(reader, unstated=Fact(1, "default"))
    yolo.read_batch(reader, "batch", 16, reader.get("nbs", values.count, yolo.NOMINAL_BATCH), gpus)
    yolo.read_shapes(reader)
    yolo.read_precision(reader, reader.get("amp", _AMP, "fp16"))
    yolo.read_checkpoints(reader, reader.get("save", values.flag, True))
    if (hours := reader.get("time", values.number)).get(0):
        run.schedule.epochs = Fact.unknown(reason=f"{hours.spelling} sets the run's length in hours")
        run.schedule.seconds = restate(hours, round(hours.value * 3600))
    if run.hardware.device.get("cuda") != "cuda":
        run.data.workers = derive(lambda _: 0, run.hardware.device)

    if reader.job.program and not re.fullmatch(PROGRAMS, reader.job.program):
        unread = "the script may pass other arguments to Ultralytics"
    if run.checkpoint.resume.get(False):
        unread = "a resumed run takes its arguments from the checkpoint"
    if unread:
        yolo.doubt_facts(reader, ("default", "derived"), unread)


def _read_weights(reader: Reader) -> None:
    """`pretrained` is a switch, or weights to load into the model."""
    model = reader.run.model
    pretrained = reader.get("pretrained", lambda raw: str(raw).lower(), "true")
    if pretrained.get("") == "true":
        model.pretrained = derive(yolo.is_weights, model.name)
    elif pretrained.get("") == "false" and yolo.is_weights(model.name.get(".pt")):
        model.pretrained = restate(pretrained, False).assumed("older releases load the model's weights regardless")
    else:
        model.pretrained = restate(pretrained, pretrained.get("") != "false")


def _read_optimizer(reader: Reader) -> None:
    optim = reader.run.optim
    name, rate = reader.get("optimizer", values.optimizer), reader.get("lr0", values.number, 0.01)
    written = reader.document.find("optimizer")
    if written is not None and str(written.value).lower() not in ("auto", "none"):
        optim.name = name
        optim.lr = rate if name.known else rate.assumed("it counts unless `optimizer` is auto")
    elif written is None and not reader.job.program and rate.origin == "written":
        optim.lr = rate.assumed("it counts only if the command names an `optimizer`")
    else:
        optim.name = Fact.unknown(reason="`optimizer` is auto, which picks one by the run's length")
        optim.lr = Fact.unknown(reason="`optimizer` is auto, which ignores `lr0`", key=rate.key)


DIALECT = Dialect("ultralytics", recognises, read, loader=PYYAML, programs=PROGRAMS)
