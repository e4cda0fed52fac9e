"""The command that starts a module of `standin` in the job's Python."""

from pathlib import Path

# Loads the stand-in as a package of its own, so that neither our packages nor the user's files get on the child's path.
_BOOTSTRAP = """
import sys
sys.path[:] = [entry for entry in sys.path if entry]
sys.dont_write_bytecode = True
import importlib, types
package = sys.modules["preflight_standin"] = types.ModuleType("preflight_standin")
package.__path__ = [sys.argv[1]]
importlib.import_module("preflight_standin." + sys.argv[2]).main()
"""


def child_command(python: str, module: str) -> list[str]:
    return [python, "-c", _BOOTSTRAP, str(Path(__file__).with_name("standin")), module]
