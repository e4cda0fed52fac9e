"""Where the data is."""

import re

from preflight import Finding, Findings, Machine, Run, rule
from preflight.core.fact import UnknownFactError
from preflight.core.lazy import regex
from preflight.core.named_path import NamedPath
from preflight.core.span import Span

REMOTE = regex(
    r"(fuse\.)?(drive|drivefs|google-drive-ocamlfuse|gcsfuse|s3fs|goofys|geesefs|mountpoint-s3|rclone|blobfuse2?|ossfs"
    r"|cosfs|sshfs|davfs2?|juicefs|cifs|smb3|smbfs)"
)
SHARED_WITH_HOST = regex(r"9p|v9fs|drvfs|vboxsf|(fuse\.)?(vmhgfs-fuse|grpcfuse|osxfs)")
NETWORK = regex(r"nfs4?")
# For a machine whose mounts are unknown.
WELL_KNOWN = {
    r"/content/g?drive/": "a mounted Google Drive",
    r"/gcs/": "a mounted Cloud Storage bucket",
    r"/dbfs/": "Databricks' mounted object store",
    r"/mnt/[a-z]/Users/": "a Windows drive seen from WSL",
}
READ_IN_ONE_GO = regex(r"\.(jsonl?|csv|tsv|txt|parquet|arrow|tar|zip|gz|zst|tfrecords?)$")
# These copy text into a cache of their own, or stream it.
TEXT_TRAINERS = ("hf", "axolotl", "llamafactory", "torchtune", "torchtitan", "prime", "litgpt")


def _storage(path: NamedPath, machine: Machine) -> tuple[str, Span | None, bool] | None:
    """For slow storage: what it is, where the machine says so, and whether it is nearly always too slow."""
    location = path.location.value
    mount = machine.mount_of(location) if machine.mounts.known else None
    # This host's root says nothing of a folder that only another machine has.
    if mount is None or mount.type is None or mount.path == "/":
        for pattern, kind in WELL_KNOWN.items():
            if re.match(pattern, location):
                return kind, None, True
    if mount is None or mount.type is None:
        raise UnknownFactError(machine.mounts.name)
    kinds = ((REMOTE, "remote storage"), (SHARED_WITH_HOST, "a folder of the VM's host"), (NETWORK, "a file server"))
    for types, kind in kinds:
        if types.fullmatch(mount.type):
            return f"{kind} ({mount.path}, {mount.type})", mount.span, types is not NETWORK
    return None


@rule("warning")
def data_on_slow_mount(run: Run, machine: Machine) -> Findings:
    """Each small file on a mounted drive or bucket costs a network round trip, so the GPU spends its time waiting.

    One report has a dataset's scan take 100 minutes from Google Drive, and one minute from the local disk. The rule
    goes by the mount's type or, without one, by paths such as `/content/drive`. It is silent for archives and text
    files, which are read in one go. It is a note on NFS, and where the data is cached in RAM after the first epoch.

    Example, bad (-) and good (+):

    ```diff train.sh
    - yolo train model=yolov8n.pt epochs=50 data=/content/drive/MyDrive/birds/data.yaml
    + yolo train model=yolov8n.pt epochs=50 data=/content/birds/data.yaml
    ```

    ```diff colab.toml
      mounts = [{ path = "/", type = "overlay" }, { path = "/content/drive", type = "fuse.drive" }]
    ```

        preflight check train.sh --target colab.toml

    Sources:
    - https://github.com/ultralytics/ultralytics/issues/10340
    """
    needs = ""
    for path in run.paths:
        is_many = path.role == "media" or (path.role == "data" and run.dialect not in TEXT_TRAINERS)
        if not is_many or (path.role == "data" and READ_IN_ONE_GO.search(path.written.value)):
            continue
        try:
            storage = _storage(path, machine)
        except UnknownFactError as unknown:
            needs = unknown.needs
            continue
        if storage:
            kind, mount, is_slow = storage
            yield Finding(
                f"the data is read from {path.location}, which is on {kind}",
                at=[path.written, mount],
                help=f"copy it to a local disk first, as one archive, and point {path.written.spelling} there",
                severity=None if is_slow and not run.data.cached.get(False) else "note",
            )
            return
    if needs:
        raise UnknownFactError(needs)


@rule("error")
def path_absent(run: Run) -> Findings:
    """The config names data, a model or a settings file that is not there.

    Paths are only looked up when `preflight run` is about to start the job on this host. It is an error where the
    framework is known to open the path and nothing runs before the job. Otherwise it is a warning, and a note for a
    data folder, which the trainer may download into.

    Example, bad (-) and good (+):

    ```diff sft.yaml
      model_name_or_path: Qwen/Qwen2.5-0.5B
      per_device_train_batch_size: 4
    - train_file: data/trian.jsonl
    + train_file: data/train.jsonl
    ```

    ```diff data/train.jsonl
      {"text": "One row."}
    ```

        preflight run -- python train.py sft.yaml

    Sources:
    - datasets, `load_dataset`; transformers, `from_pretrained`, which takes an absent folder for a name on the Hub.
    """
    # Those in doubt come last, since each caps the findings after it.
    for path in sorted((path for path in run.paths if path.is_local), key=lambda path: not path.exists.firm):
        if not path.exists.value:
            may_be_filled = path.role in ("data", "media") and "." not in path.written.value.rpartition("/")[2]
            yield Finding(
                f"{path.written} does not exist",
                at=[path.written],
                help=f"correct {path.written.spelling}, or put it there first",
                severity=None if path.is_required else "note" if may_be_filled else "warning",
            )
