"""YOLOv5 and its descendants v7 and v9: hyperparameter files, opt.yaml and the flags of train.py."""

import re

from preflight.core import values
from preflight.core.document import Document, Node
from preflight.core.fact import Fact, assume, derive, restate
from preflight.core.records import replace
from preflight.dialects import yolo
from preflight.dialects.dialect import PYYAML, Dialect
from preflight.dialects.reader import Key, Reader

# val.py and detect.py take `--weights`, `--data` and `--img` too, but none of these.
_TRAINING_FLAGS = frozenset(
    {"hyp", "cfg", "epochs", "resume", "noautoanchor", "evolve", "cache", "image_weights", "multi_scale", "optimizer"}
    | {"adam", "sync_bn", "cos_lr", "freeze", "save_period", "patience", "label_smoothing"}
)
_FLAGS = _TRAINING_FLAGS | {"weights", "model", "data", "batch_size", "imgsz", "device", "workers", "project", "nosave"}
_SYNONYMS = {"img": "imgsz", "img_size": "imgsz", "cache_images": "cache"}
_HYPERPARAMETERS = ("anchor_t", "obj_pw", "iou_t", "fl_gamma", "giou", "hsv_h", "warmup_bias_lr")
_CLASSIFIER = r"(.*[/.])?classify[/.]train(\.py)?"


def _training_size(raw: object) -> int:
    """YOLOv7 takes the size for training, then that for testing."""
    return values.count(raw[0] if isinstance(raw, list) and raw else raw)


KEYS = (
    Key("model.frozen", "freeze", False, yolo.is_on),
    Key("schedule.epochs", "epochs"),
    Key("data.workers", "workers", 8),
    Key("data.cached", "cache", False, yolo.is_in_ram),
)


def recognises(document: Document) -> bool:
    if _is_hyperparameters(document):
        return True
    document = _spelled_out(document)
    settings = {key: node.value for key, node in document.root.children.items()}
    # val.py takes the same flags, but a command is offered here only if its program may train.
    if document.format != "flags" and not settings.keys() & _TRAINING_FLAGS:
        return False
    if document.has("noautoanchor") and document.has("weights", "cfg", "hyp"):
        return True
    if document.format != "flags":
        return False
    if re.search(r"yolov5\w*-cls", str(settings.get("model"))):
        return True
    names = " ".join(str(settings.get(key)) for key in ("weights", "cfg"))
    if re.search(r"yolo(?!v8|v?1\d|2\d)|gelan", names.lower()) and document.has("data", "hyp", "imgsz"):
        return not document.has("model")
    return document.has("data") and document.has("hyp", "imgsz") and document.has("weights", "hyp")


def _is_hyperparameters(document: Document) -> bool:
    rate = document.find("lr0")
    if rate is None or isinstance(rate.value, list | dict):  # the second is a search space
        return False
    return document.has(*_HYPERPARAMETERS) and not document.has("batch_size", "batch")


def _spelled_out(document: Document) -> Document:
    """argparse takes any prefix that fits one flag alone, so `--batch` is `--batch-size`."""
    children: dict[str, Node] = {}
    for key, node in document.root.children.items():
        meant = {flag for flag in _FLAGS if flag.startswith(key)} if document.format == "flags" else set()
        children[_SYNONYMS.get(key) or (meant.pop() if len(meant) == 1 else key)] = node
    return replace(document, root=replace(document.root, value=children))


def read(reader: Reader) -> None:
    run = reader.run
    reader.defaults(yolo.ALWAYS)
    if _is_hyperparameters(reader.document):  # all else comes from the command
        run.optim.lr = reader.get("lr0", values.number)
        reader.defaults({"checkpoint.enabled": True})
        return
    reader = reader.of(_spelled_out(reader.document))
    document = reader.document
    classifies = bool(re.fullmatch(_CLASSIFIER, reader.job.program)) or (
        document.has("model") and not document.has("weights", "cfg", "hyp")
    )
    reader.apply(KEYS)
    (_read_classifier if classifies else _read_detector)(reader)
    # With no device named and no launcher, DataParallel takes every GPU.
    gpus = yolo.read_devices(reader, unstated=Fact.unknown("machine.gpus"))
    if (world := reader.get("world_size", values.count)).get(1) > 1:  # in YOLOv7's opt.yaml
        run.parallel.gpus = gpus = world
    nominal = Fact(1 if classifies else yolo.NOMINAL_BATCH, "default")
    yolo.read_batch(reader, "total_batch_size batch_size", 64 if classifies else 16, nominal, gpus)
    yolo.read_shapes(reader)
    yolo.read_precision(reader, Fact("fp16", "default"))
    nosave = reader.get("nosave", values.flag, False)
    yolo.read_checkpoints(reader, derive(lambda off: not off, nosave) if nosave.span else Fact(True, "default"))
    if run.checkpoint.resume.get(False) and document.format == "flags":
        reason = "a resumed run takes its arguments from its own opt.yaml"
        yolo.doubt_facts(reader, ("default", "derived", "written"), reason)


def _read_detector(reader: Reader) -> None:
    run = reader.run
    weights, architecture = yolo.text_or_empty(reader, "weights"), reader.get("cfg", values.text)
    run.model.name = weights if weights.get("") or not (architecture.known or weights.known) else architecture
    run.model.pretrained = restate(weights, bool(weights.get("")))
    run.data.image_size = reader.get("imgsz", _training_size, 640)
    run.sheet.fill("schedule.epochs", assume(100, "the default of YOLOv5 and v9; YOLOv7 has 300"))
    adam = reader.get("adam", values.flag)
    run.optim.name = restate(adam, "adamw") if adam.get(False) else reader.get("optimizer", values.optimizer, "sgd")
    if hyperparameters := reader.linked("hyp", "yaml"):
        run.optim.lr = hyperparameters.get("lr0", values.number)
    elif not reader.document.has("hyp"):
        run.optim.lr = assume(0.01, "`lr0` in the hyperparameter file that the trainer ships")


def _read_classifier(reader: Reader) -> None:
    reader.apply(
        (
            Key("model.name", "model"),
            Key("model.pretrained", "pretrained", True),
            Key("optim.name", "optimizer", "adamw"),
            Key("optim.lr", "lr0 lr", 1e-3),
            Key("schedule.epochs", "epochs", 10),
            Key("data.image_size", "imgsz", 224),
        )
    )


DIALECT = Dialect(
    "yolov5",
    recognises,
    read,
    loader=PYYAML,
    programs=r"(.*[/.])?yolov[579][\w-]*[/.]((segment|classify)[/.])?train(_aux|_dual|_triple)?(\.py)?|yolov5 train",
)
