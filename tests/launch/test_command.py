import os
import sys

import pytest

from helpers import write
from preflight.launch.command import read_command


def read(line, **environ):
    return read_command(line.split(), os.environ | environ)


@pytest.mark.parametrize(
    ("line", "files"),
    [
        ("python train.py --config a.toml --data_file d.json --output r.json", ["a.toml"]),
        ("torchrun --standalone train.py @ a.toml", ["a.toml"]),
        ("python train.py --resume @a.toml", ["a.toml"]),
        ("python train.py --verbose a.toml", ["a.toml"]),
        ("python train.py --config_file a.yaml --deepspeed ds.json", ["a.yaml"]),
        ("accelerate launch --config_file zero3.yaml sft.py a.yaml", ["a.yaml"]),
        ("trl sft --config a.yaml --accelerate_config zero3.yaml", ["a.yaml"]),
    ],
)
def test_files(line, files):
    assert [file.path for file in read(line).files] == files


def test_a_launchers_flags_are_not_the_trainers():
    command = read("torchrun --nnodes=2 --nproc-per-node 4 --max-restarts 3 train.py --lr 1e-4")
    assert (command.nodes.value, command.processes.value) == (2, 4)
    assert [flag.name for flag in command.settings] == ["lr"]


def test_where_it_runs():
    assert read("nohup ssh node python train.py").elsewhere == "ssh"
    assert read("srun -N 2 python train.py").elsewhere == "srun"
    assert read("srun python train.py", SLURM_JOB_ID="7").elsewhere is None


def test_the_interpreter_is_the_commands():
    os.chmod(write("torchrun", f"#!{sys.executable}\n"), 0o755)
    assert read("./torchrun train.py").python == sys.executable
    assert read(f"env A=1 nice -n 5 {sys.executable} train.py").python == sys.executable
    assert read("uv run train.py").python_manager == "uv"
