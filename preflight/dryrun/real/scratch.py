"""The folder through which the probes report, and the environment that loads them."""

import getpass
import json
import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from preflight.dryrun.planning import Limits
from preflight.dryrun.probe.ledger import Ledger, is_within
from preflight.dryrun.probe.session import Orders
from preflight.dryrun.real import landlock
from preflight.dryrun.real.family import MARK

_CODE = Path(__file__).parent.with_name("probe")
_TRACKERS_OFF = {
    "WANDB_MODE": "disabled",
    "SWANLAB_MODE": "disabled",
    "COMET_MODE": "offline",
    "COMET_START_ONLINE": "0",
    "NEPTUNE_MODE": "debug",
    "CLEARML_OFFLINE_MODE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}
# The libraries' caches stay writable, and keep what is downloaded. Not all of ~/.cache: some trainers save there.
_CACHE_VARIABLES = (
    "HF_HUB_CACHE HUGGINGFACE_HUB_CACHE HF_DATASETS_CACHE HF_MODULES_CACHE HF_XET_CACHE TORCH_EXTENSIONS_DIR "
    "TORCHINDUCTOR_CACHE_DIR TRITON_CACHE_DIR CUDA_CACHE_PATH UV_CACHE_DIR"
)
_IN_HF_HOME = ("hub", "datasets", "modules", "xet", "metrics", "evaluate")
_IN_CACHE_HOME = ("torch", "torch_extensions", "uv", "matplotlib", "flashinfer")


class Scratch:
    def __init__(self, env: Mapping[str, str], steps: int, limits: Limits, checkpoints: str) -> None:
        """`checkpoints` is the job's folder for them, or empty."""
        self.folder = folder = os.path.realpath(tempfile.mkdtemp(prefix="preflight-"))
        self.probe = f"{folder}/probe"
        self.made = Ledger(folder)
        self.landlock = landlock.version()
        for name in ("probe", "events", "ranks", "made", "copies", "tmp"):
            os.mkdir(f"{folder}/{name}")
        variables = {
            **_TRACKERS_OFF,
            "MLFLOW_TRACKING_URI": f"file://{folder}/tmp/mlruns",
            **dict.fromkeys(("WANDB_DIR", "COMET_OFFLINE_DIRECTORY", "TRACKIO_DIR"), f"{folder}/tmp"),
        }
        self.env = {
            "TMPDIR": f"{folder}/tmp",  # /tmp itself is guarded: many runs write their checkpoints there
            "TORCHINDUCTOR_CACHE_DIR": f"{tempfile.gettempdir()}/torchinductor_{_user()}",  # where it would have been
            **env,
            **variables,
            MARK: folder,
            "PYTHONPATH": os.pathsep.join(filter(None, [self.probe, env.get("PYTHONPATH")])),
            "PYTHONDONTWRITEBYTECODE": "1",
            "PYTHONUNBUFFERED": "1",
            "UV_NO_SYNC": "1",
            **_git_without_locks(env),
        }
        self.caches = _caches(self.env, checkpoints)
        self.free = [folder, *self.caches]
        save_folder = _nearest_folder(checkpoints) if limits.try_save else None
        was_empty = not env.get("PYTHONPATH")
        orders = Orders(str(_CODE), folder, self.free, variables, was_empty, steps, limits.memory, save_folder)
        Path(self.probe, "orders.json").write_text(json.dumps(orders._asdict()))
        shutil.copyfile(_CODE / "boot.py", f"{self.probe}/sitecustomize.py")

    def make_caches(self) -> None:
        """Landlock can only exempt a folder that exists. Those that stay empty are removed with the rest."""
        for cache in self.caches if self.landlock else ():
            self.made.add_with_parents(cache)
            try:
                os.makedirs(cache, exist_ok=True)
            except OSError:
                continue

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)


def _git_without_locks(env: Mapping[str, str]) -> dict[str, str]:
    """`git status` and `git diff` rewrite the index. Under Landlock they would leave their lock behind."""
    count = env.get("GIT_CONFIG_COUNT", "")
    at = int(count) if count.isdecimal() else 0
    return {
        "GIT_OPTIONAL_LOCKS": "0",
        "GIT_CONFIG_COUNT": str(at + 1),
        f"GIT_CONFIG_KEY_{at}": "diff.autoRefreshIndex",
        f"GIT_CONFIG_VALUE_{at}": "false",
    }


def _nearest_folder(path: str) -> str:
    wanted = Path(path).absolute()
    return os.path.realpath(next(folder for folder in (wanted, *wanted.parents) if os.path.isdir(folder)))


def _caches(env: Mapping[str, str], checkpoints: str) -> list[str]:
    home = env.get("HOME") or os.path.expanduser("~")
    cache_home = env.get("XDG_CACHE_HOME") or f"{home}/.cache"
    hf_home = env.get("HF_HOME") or f"{cache_home}/huggingface"
    folders = [
        *(env[name] for name in _CACHE_VARIABLES.split() if env.get(name)),
        *(f"{hf_home}/{name}" for name in _IN_HF_HOME),
        *(f"{cache_home}/{name}" for name in _IN_CACHE_HOME),
        *([f"{env['TORCH_HOME']}/hub"] if env.get("TORCH_HOME") else []),
        f"{home}/.triton",
        f"{home}/.nv",
    ]
    real = [os.path.realpath(os.path.expanduser(folder)) for folder in folders]
    # A variable may name a folder that holds much else.
    others = [os.path.realpath(path) for path in (".", checkpoints, home, tempfile.gettempdir())]
    return [folder for folder in real if not any(is_within(other, [folder]) for other in others)]


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return f"uid_{os.getuid()}"
