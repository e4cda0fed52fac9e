import os
import subprocess
from pathlib import Path

import pytest
from click.shell_completion import ShellComplete

from helpers import PREFLIGHT, write
from preflight.catalog.gpus import find_gpu, gpu_names
from preflight.cli import main


def offered(line):
    *words, typed = line.split(" ")
    items = ShellComplete(main, {}, "preflight", "").get_completions(words, typed)
    return [item.value if item.type == "plain" else f"<{item.type}>" for item in items]


@pytest.mark.parametrize(
    ("line", "wanted"),
    [
        ("explain mps-no-", ["mps-no-cap"]),
        ("rules sl", ["slurm"]),
        ("check --ignore slurm,mps-no-", ["slurm,mps-no-cap"]),
        ("run --target 4xH100-P", ["4xH100-PCIe"]),
        ("estimate --target no", ["none"]),
        ("check --target machines/", ["<file>"]),
        ("check --set model.param", ["model.params"]),
        ("check --format s", ["sarif"]),
        ("check con", ["<file>"]),
    ],
)
def test_offers(line, wanted):
    assert offered(line) == wanted


def test_each_target_is_the_gpu_that_it_stands_for():
    def card(name):
        gpu = find_gpu(name)
        return gpu.vendor, gpu.memory, gpu.capability

    names = set(offered("check --target ")) - {"local", "none"}
    assert sorted(map(card, names), key=str) == sorted(map(card, set(gpu_names())), key=str)


def test_a_tab_runs_no_plugin():
    write("preflight.toml", 'plugins = ["ours.py"]')
    write("ours.py", "open('ran', 'w')")
    assert "mps" in offered("check --select mp")
    assert not Path("ran").exists()


def test_in_bash():
    script = write("bin/preflight", f'#!{PREFLIGHT[0]}\nfrom preflight.cli import main\nmain(prog_name="preflight")\n')
    os.chmod(script, 0o755)
    lines = """
        eval "$(_PREFLIGHT_COMPLETE=bash_source preflight)"
        COMP_WORDS=(preflight check --select slurm,mps-no-) COMP_CWORD=3
        _preflight_completion preflight && echo "${COMPREPLY[@]}"
    """
    env = os.environ | {"PATH": os.path.abspath("bin") + os.pathsep + os.environ["PATH"]}
    assert subprocess.run(["bash", "-c", lines], env=env, capture_output=True, text=True).stdout == "slurm,mps-no-cap\n"
