"""Acts on a module right after the program has imported it, and replaces functions."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib.machinery import ModuleSpec
from typing import Any


class Imports:
    """It stays on `sys.meta_path`, since `find_spec` asks for a module without loading it."""

    def __init__(self) -> None:
        self._actions: dict[str, Callable[[Any], object]] = {}
        sys.meta_path.insert(0, self)

    def after(self, name: str, action: Callable[[Any], object]) -> None:
        if name in sys.modules:
            action(sys.modules[name])
        else:
            self._actions[name] = action

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self._actions:
            return None
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec and spec.loader and not isinstance(spec.loader, type):
            wrap(spec.loader, "exec_module", self._load)
        return spec

    def _load(self, execute: Callable[[Any], None], module: Any) -> None:
        execute(module)
        if action := self._actions.pop(module.__name__, None):
            with suppress(Exception):  # another version, or another module of that name
                action(module)


def wrap(owner: Any, name: str, around: Callable[..., Any]) -> None:
    """`around` is given the original, then the arguments."""
    original = getattr(owner, name, None)
    if original is None:
        return

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return around(original, *args, **kwargs)

    # A class may keep a built-in function as an attribute, where a Python function would turn into a method.
    is_built_in = isinstance(original, type(len))
    replacement = functools.update_wrapper(_BuiltIn(wrapper) if is_built_in else wrapper, original)
    if is_built_in and isinstance(owner, type(sys)):
        replacement.__module__ = owner.__name__  # where pickle will look for it
    setattr(owner, name, replacement)


class _BuiltIn:
    __module__: str
    __name__: str

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)

    def __reduce__(self) -> str:
        return self.__name__
