"""Keeps Python from reaching beyond the job: trackers, uploads, other programs and other processes."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from .imports import Imports, wrap
from .ledger import Ledger
from .session import Session

# Programs that change files unseen, signal processes, or act on another machine.
_UNGUARDED = (
    r"rm|rmdir|unlink|shred|mv|cp|ln|dd|tee|touch|truncate|chmod|chown|tar|unzip|sed\s+-i|kill|pkill|killall|sudo|ssh|"
    r"scp|pdsh|rsync|rclone|curl|wget|aws|gsutil|gcloud|az|s5cmd|srun|sbatch|scancel|qsub|bsub|docker|podman|kubectl|"
    r"apptainer|singularity|tmux|screen|mail|shutdown|pip3?\s+(?:un)?install|(?:hf|huggingface-cli)\s+upload|"
    r"git\s+(?:push|commit|add|checkout|reset|clean|stash|pull|clone|tag)"
)
_REDIRECTION = r">(?!>|&|\s*/dev/)"
_UPLOADS = ("create_repo", "create_commit", "upload_folder", "upload_large_folder", "delete_repo", "create_branch")


def install(session: Session, imports: Imports, probe_folder: str) -> None:
    os.environ.update(session.orders.variables)  # a wrapper script may have set them back
    starting = partial(_starting, session, probe_folder)
    checks: dict[str, Callable[..., None]] = {
        "subprocess.Popen": lambda _, words, folder, env: starting(words, env, folder),
        "os.system": lambda text: starting(["sh", "-c", text]),
        "os.exec": lambda _, words, env: starting(words, env),
        "os.posix_spawn": lambda _, words, env: starting(words, env),
        "os.kill": partial(_signalling, session),
    }

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event in checks:
            checks[event](*arguments)

    def forbid(action: str, *owners: Any, names: tuple[str, ...]) -> None:
        for owner in owners:
            for name in names:
                wrap(owner, name, lambda *_, **__: session.refuse(action))

    sys.addaudithook(audit)
    imports.after("wandb", lambda module: wrap(module, "init", _disabled))
    imports.after("ray", lambda module: forbid("hand its work to Ray", module, names=("init",)))
    imports.after(
        "huggingface_hub.hf_api", lambda module: forbid("write to the Hub", module, module.HfApi, names=_UPLOADS)
    )


def _disabled(init: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return init(*args, **{**kwargs, "mode": "disabled"})


def _starting(session: Session, probe_folder: str, command: Any, env: Any = None, folder: Any = None) -> None:
    words = [os.fsdecode(word) for word in ([command] if isinstance(command, (str, bytes, os.PathLike)) else command)]
    name = os.path.basename(words[0]) if words else ""
    is_shell = name in ("sh", "bash", "zsh", "dash") and len(words) > 2 and words[1].endswith("c")
    text = words[2] if is_shell else " ".join([name, *words[1:2]])
    starts = r"(?:^|[;&|(`\n]|\bxargs\s)\s*(?:\S*/)?"
    if re.search(rf"{starts}(?:{_UNGUARDED})(?:\s|$)", text) or (is_shell and re.search(_REDIRECTION, text)):
        session.refuse(f"run `{(text if is_shell else ' '.join(words))[:120]}`, which cannot be guarded")
    if name.startswith("python") and "-c" not in words:
        path = (os.environ if env is None else env).get("PYTHONPATH")
        is_deaf = bool(re.fullmatch(r"-[a-zB]*[IES]\w*", "".join(words[1:2])))
        if is_deaf or (env is not None and b"PYTHONPATH" not in list(env) and probe_folder not in str(path)):
            session.refuse(f"start `{' '.join(words)[:120]}` without the probe")
    if re.search(r"\bgit .*describe.*--dirty", " ".join(words)):
        _list_git_lock(session, os.path.realpath(os.fsdecode(folder or ".")))
    for names in re.findall(rf"{starts}mkdir\s([^;&|\n]*)", text if is_shell else " ".join(words)):
        for path in (word.strip("'\"") for word in names.split() if not word.startswith("-")):
            whole = os.path.realpath(os.path.join(os.fsdecode(folder or "."), path))
            Ledger(session.orders.scratch).add_with_parents(whole)


def _list_git_lock(session: Session, folder: str) -> None:
    """This command always takes the lock, and Landlock keeps it from giving it back."""
    while not os.path.isdir(f"{folder}/.git") and folder != "/":
        folder = os.path.dirname(folder)
    if os.path.isdir(f"{folder}/.git"):
        Ledger(session.orders.scratch).add_with_parents(f"{folder}/.git/index.lock")


def _signalling(session: Session, pid: int, number: int) -> None:
    if number and pid > 0 and not os.path.exists(f"{session.orders.scratch}/events/{pid}"):
        with suppress(OSError):
            leader = os.getsid(pid)
            is_ours = leader == os.getsid(0) or os.path.exists(f"{session.orders.scratch}/events/{leader}")
            if not is_ours and not _is_child(pid):
                session.refuse(f"signal process {pid}, which it did not start")


def _is_child(pid: int) -> bool:
    try:
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except (ChildProcessError, AttributeError):
        return False
    return True
