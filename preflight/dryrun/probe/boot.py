"""Copied into a dry run's scratch folder as `sitecustomize`, which Python imports before the user's program."""

import json
import os
import sys
import types
from importlib import import_module


def _start() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    with open(os.path.join(here, "orders.json")) as file:
        orders = json.load(file)
    package = sys.modules["preflight_probe"] = types.ModuleType("preflight_probe")
    package.__path__ = [orders["code"]]
    import_module("preflight_probe.start").start(here, orders)


if __name__ == "sitecustomize":
    try:
        _start()
    except Exception as error:  # Python would print it and go on, with no guards
        sys.stderr.write("preflight's probe could not start: " + repr(error) + "\n")
        os._exit(70)
