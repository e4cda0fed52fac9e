"""Sets the guards at once, and the measurements once the program imports torch."""

from __future__ import annotations

import os
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from typing import Any

from . import ending, outside
from .files import FileGuard
from .imports import Imports
from .session import Orders, Session


def start(folder: str, orders: dict[str, Any]) -> None:
    session, imports = Session(Orders(**orders)), Imports()
    session.hold_if_a_rank_died()
    if session.orders.path_was_empty and os.environ.get("PYTHONPATH", folder) != folder and folder in sys.path:
        # `PYTHONPATH=$PYTHONPATH:src` would have left an empty entry, which stands for the working folder.
        sys.path.insert(sys.path.index(folder), os.getcwd())
    FileGuard(session).install(imports)
    outside.install(session, imports, folder)
    ending.install(session)
    imports.after("torch", lambda _: _measure(session))
    session.report("started")
    _run_hidden_sitecustomize(folder)


def _measure(session: Session) -> None:
    from .steps import Steps

    session.report("torch")
    ending.die_with_keeper(session)
    Steps(session).install()


def _run_hidden_sitecustomize(folder: str) -> None:
    later = sys.path[sys.path.index(folder) + 1 :] if folder in sys.path else []
    spec = PathFinder.find_spec("sitecustomize", [entry for entry in later if entry != folder])
    if spec and spec.loader:
        module = sys.modules["sitecustomize"] = module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except Exception as error:  # as `site` treats it
            sys.stderr.write(f"Error in sitecustomize: {error!r}\n")
