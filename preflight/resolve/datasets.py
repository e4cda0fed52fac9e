"""What the files that describe a dataset say."""

import os
from contextlib import suppress
from itertools import islice
from pathlib import PurePath

from preflight.core.document import Document
from preflight.core.fact import Fact, assume
from preflight.core.keys import Keys
from preflight.core.run import Run
from preflight.launch.job import Job
from preflight.resolve.paths import earlier_work
from preflight.sources.errors import UnreadableError

# The training images of the datasets that YOLO ships a file for.
_STOCK_IMAGES = {"coco": 118_287, "voc": 16_551, "objects365": 1_742_289, "imagenet": 1_281_167}
_MOST_FILES = 200  # to look at in a folder


def read_datasets(run: Run, job: Job) -> None:
    """Offer a dataset's description to the rules as `run.keys("yolo-data")` or `run.keys("llamafactory-data")`."""
    if run.dialect in ("ultralytics", "yolov5"):
        _yolo(run, job)
    elif run.dialect == "llamafactory":
        _llamafactory(run, job)
    elif run.dialect == "prime":
        _prime(run, job)


def _yolo(run: Run, job: Job) -> None:
    data = run.keys(run.dialect).get("data", str)
    if not data.known or run.checkpoint.resume.get(False):
        return
    name = PurePath(data.value)
    if rows := _STOCK_IMAGES.get(name.stem.lower()):
        run.sheet.fill("data.rows", assume(rows, f"the size of the published {name.stem}"))
    if name.suffix in (".yaml", ".yml") and (document := _peek(job, data, data.value)):
        run.configs["yolo-data"] = Keys(job.files.add(document), earlier_work(job))


def _llamafactory(run: Run, job: Job) -> None:
    keys = run.keys("llamafactory")
    names, folder = keys.get("dataset", str), keys.get("dataset_dir", str, "data")
    if names.known and folder.firm and (document := _peek(job, names, f"{folder.value}/dataset_info.json")):
        run.configs["llamafactory-data"] = Keys(document, earlier_work(job))


def _prime(run: Run, job: Job) -> None:
    folders = run.keys("prime").get("data.dataset_name_or_paths", str)
    sizes: list[int] = []
    for name in folders.get("").split(","):
        if name and (folder := job.files.folder.on_host(name)):
            with suppress(OSError, ValueError), os.scandir(folder) as files:
                sizes += [file.stat().st_size for file in islice(files, _MOST_FILES) if file.name.endswith(".parquet")]
    if sizes:
        run.sheet.fill("data.file_size", Fact(max(sizes), "measured", folders.span))


def _peek(job: Job, naming: Fact[object], name: str) -> Document | None:
    """Data often stays on the machine that trains, so a file that is absent here is passed over in silence."""
    if os.path.normpath(name) in job.files.written or (path := job.files.folder.locate(name, naming.span)) is None:
        return None
    try:
        document = job.files.peek(path)
    except UnreadableError:
        return None
    return document if document.root.children and not document.broken else None
