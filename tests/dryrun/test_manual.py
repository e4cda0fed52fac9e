"""The manual's dry runs and gates work as they are written."""

import os
import re
import socket
import subprocess
import sys

import pytest

from helpers import FIXTURES, ROOT, write

NEEDS_MORE_THAN_THIS_HOST = re.compile("^srun |--nnodes|=cuda")
TRAINER = """
import torch
model = torch.nn.Linear(4, 4)
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for _ in range(50):
    model(torch.randn(8, 4)).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()
print("trained to the end")
"""


def examples():
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))):
        for line in "".join(re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)).splitlines():
            if re.search(r"preflight (dry-run|run) ", line) and not NEEDS_MORE_THAN_THIS_HOST.search(line):
                yield line.partition("#")[0].strip()


@pytest.mark.parametrize("line", list(examples()))
def test_an_example(line):
    tiny = (FIXTURES / "tiny/tiny.toml").read_text()
    for name in ("config.toml", "150m.toml"):
        write(name, tiny)
    write("a.yaml", re.sub(r"(?m)^(\w+) = ", r"  \1: ", re.sub(r"(?m)^\[(\w+)\]", r"\1:", tiny)))
    write("train.py", TRAINER)
    # What these would say depends on the host, and on how busy it is.
    write("preflight.toml", 'select = ["dry-run-crashed", "dry-run-no-step", "dry-run-rank-missing"]')
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        env = {"PET_MASTER_PORT": str(probe.getsockname()[1])}
    env["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    env["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    line = re.sub(r"--nproc_per_node \d+", "--nproc_per_node 2", line)  # each imports torch
    line = re.sub(r"preflight (dry-run|run) ", r"\g<0>--timeout 300 ", line)
    done = subprocess.run(line.split(), env=os.environ | env, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"\d steps|s a step", done.stdout + done.stderr), done.stdout + done.stderr
    assert ("trained to the end" in done.stdout) is line.startswith("preflight run")
