"""The examples on the rules' pages, which are also the widest set of inputs that the tests have."""

import re
import shlex

from preflight.cli.checking import check
from preflight.engine.registry import load_rules
from preflight.engine.workspace import Options
from saved_files import write_samples

RULES = load_rules()
CHECKED = [name for name, rule in RULES.items() if "\n    preflight check " in rule.page]


def example_files(page, side):
    if "saved/" in page:  # checkpoints, which a page cannot show
        write_samples()
    dropped = "+" if side == "bad" else "-"
    page = page.replace("^M", "\r").replace("<BOM>", "\ufeff")
    blocks = re.findall(r"```diff (\S+)\n(.*?)```", page, re.DOTALL)
    return {
        name: "".join(f"{line[2:]}\n" for line in body.split("\n")[:-1] if line[:1] != dropped) for name, body in blocks
    }


def example_command(page):
    return shlex.split(re.search(r"(?m)^    preflight (.*)$", page)[1])


def example_check(page):
    """The paths and the options of a page's `preflight check`."""
    given = check.make_context("check", example_command(page)[1:]).params
    return given["paths"], Options(**{name: given[name] for name in given.keys() & Options.__annotations__})
