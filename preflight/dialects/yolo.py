"""What Ultralytics and YOLOv5 have in common: devices, the batch, freezing and saving."""

import re
from contextlib import suppress

from preflight.core import values
from preflight.core.fact import Fact, derive, restate
from preflight.dialects.reader import Reader

# Gradients accumulate until a step has about this many images.
NOMINAL_BATCH = 64

ALWAYS: dict[str, object] = {
    "model.transformer": False,
    "model.resize_embeddings": False,
    "batch.token_budget": None,
    "batch.paired": False,
    "data.padded": False,
    "precision.weights": "fp32",
    "parallel.sharding": "none",
    "parallel.model_split": 1,
    "checkpoint.interval": None,
    "checkpoint.interval_epochs": 1,  # last.pt, whatever `save_period` says
    "checkpoint.at_end": True,
}


def devices(raw: object) -> tuple[str, ...]:
    """`0,1`, `[0, 1]` and `cuda:0,cuda:1` all give ("0", "1")."""
    return tuple(re.findall(r"[^\s,'\"()\[\]]+", re.sub(r"cuda:|none", "", str(raw).lower())))


def is_weights(name: str) -> bool:
    """As opposed to an architecture, which trains from scratch."""
    return not name.endswith((".yaml", ".yml"))


def text_or_empty(reader: Reader, key: str) -> Fact[str]:
    """To these trainers an empty value means none, where elsewhere it is a placeholder."""
    node = reader.document.find(key)
    if node is not None and node.value == "":
        return Fact("", "written", node.span, node.spelling or key)
    return reader.get(key, str)


def read_devices(reader: Reader, unstated: Fact[int]) -> Fact[int]:
    """State the device, and give the number of them in all. `unstated` is that number when no device is named."""
    run, written = reader.run, text_or_empty(reader, "device")
    chosen = devices(written.get(""))
    gpus = unstated if written.known or written.span is None else Fact.unknown()
    if chosen in (("cpu",), ("mps",), ("mps:0",)):
        device = restate(written, chosen[0][:3])
        run.hardware.device = device if device.value == "cpu" else device.assumed("without MPS it trains on the CPU")
        return derive(lambda _: 1, written)
    if chosen and all(re.fullmatch(r"\d{1,4}|-1|cuda", each) for each in chosen):
        gpus = restate(written, len(chosen))
        if "-1" not in chosen:  # that asks for an idle GPU, and settles for the CPU
            run.hardware.device = restate(written, "cuda")
        # Under CUDA_VISIBLE_DEVICES, releases differ on whether an index counts all GPUs or the visible ones.
        if len(chosen) == 1 and chosen[0].isdecimal() and run.env.get("CUDA_VISIBLE_DEVICES").get("") is None:
            run.hardware.index = restate(written, int(chosen[0]))
    elif chosen:  # an NPU, an XPU
        gpus = Fact.unknown()
    launched = reader.job.facts
    if (processes := launched.get("parallel.processes")) is not None and processes.get(0) != 1:
        return derive(int.__mul__, processes, launched.get("parallel.nodes", Fact(1, "default")))
    run.sheet.fill("parallel.gpus", gpus)
    reader.defaults({"parallel.nodes": 1} if gpus.known else {})
    return gpus


def read_batch(reader: Reader, spellings: str, default: int, nominal: Fact[int], gpus: Fact[int]) -> None:
    """The key counts the images of one forward pass over all devices."""
    batch = reader.run.batch
    written: Fact[int | None] = reader.get(spellings, _images, default)
    if written.get(0) is None:
        reason = f"{written.spelling} asks for as many images as fit in memory"
        batch.micro = batch.accumulation = batch.total = Fact.unknown(reason=reason, key=written.key)
        return
    images = restate(written, written.get(0) or 0)
    batch.accumulation = derive(lambda images, nominal: max(round(nominal / images), 1), images, nominal)
    batch.total = derive(int.__mul__, images, batch.accumulation)
    if gpus.firm and gpus.value == 1:
        batch.micro = images
    else:
        batch.micro = derive(lambda images, gpus: max(1, images // gpus), images, gpus)


def _images(raw: object) -> int | None:
    """None for auto-batch: -1, or a share of the memory."""
    with suppress(ValueError, OverflowError):
        if isinstance(raw, int | float | str) and float(raw) < 1:
            return None
    return int(values.number(raw))


def read_shapes(reader: Reader) -> None:
    """Images are resized to one square, unless one of these is on."""
    switches = [reader.get(key, is_on, False) for key in ("rect", "multi_scale")]
    reader.run.data.varying = derive(lambda *on: any(on), *switches)


def read_precision(reader: Reader, on_cuda: Fact[str]) -> None:
    device = reader.run.hardware.device
    reader.run.precision.compute = on_cuda if device.get("cuda") == "cuda" else derive(lambda _: "fp32", device)


def read_checkpoints(reader: Reader, saves: Fact[bool]) -> None:
    checkpoint = reader.run.checkpoint
    checkpoint.enabled = saves
    checkpoint.dir = reader.get("save_dir project", str)
    checkpoint.resume = reader.get("resume", lambda raw: str(raw).lower() != "false", False)
    period = reader.get("save_period", lambda raw: not str(raw).startswith(("-", "0")), False)
    checkpoint.keep = derive(lambda numbered: None if numbered else 2, period)  # last.pt and best.pt


def is_on(raw: object) -> bool:
    """For a key that is a switch, an amount or a list of layers. YOLOv5 writes `[0]` for no frozen layers."""
    return str(raw).lower() not in ("0", "0.0", "[0]", "['0']", "[]", "false")


def is_in_ram(cache: object) -> bool:
    return str(cache).lower() in ("true", "ram")


def doubt_facts(reader: Reader, origins: tuple[str, ...], reason: str) -> None:
    """Something that was not read may set the run's arguments otherwise."""
    sheet = reader.run.sheet
    for fact in list(sheet.known()):
        if fact.origin in origins and fact.name not in (*ALWAYS, "checkpoint.resume", "config.loader"):
            sheet[fact.name] = fact.assumed(reason)
