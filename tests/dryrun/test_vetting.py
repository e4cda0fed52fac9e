"""What is refused before anything starts. Nothing in these scripts is ever run."""

import os
import shlex
import sys

import pytest
from dry_runs import executable

from helpers import cli, write
from preflight.dryrun.planning import CannotDryRunError, Limits
from preflight.dryrun.real.scratch import Scratch
from preflight.dryrun.real.vetting import vet


@pytest.fixture
def scratch():
    write("out/old.pt", "")
    write("train.log", "")
    made = Scratch(os.environ, 3, Limits(), "")
    made.landlock = 0
    yield made
    made.remove()


def vetted(script, scratch):
    return vet(["bash", write("job.sh", script.replace("TRAIN", "python train.py") + "\n")], scratch, "train.py")


@pytest.mark.parametrize(
    ("script", "why"),
    [
        ("srun TRAIN", "somewhere else"),
        ("SLURM_JOB_ID=1 srun TRAIN", "somewhere else"),
        ("ssh node TRAIN", "somewhere else"),
        ("nohup docker run image TRAIN", "somewhere else"),
        ("tmux new -d 'TRAIN'", "somewhere else"),
        ("python submit.py -- TRAIN --lr 1", "somewhere else"),
        ("python -I train.py", "with -I"),
        ("python -uE train.py", "with -E"),
        ("env -i TRAIN", "PYTHONPATH replaced"),
        ("export PYTHONPATH=src\nTRAIN", "PYTHONPATH replaced"),
        ("unset PYTHONPATH\ntorchrun train.py", "PYTHONPATH replaced"),
        ("$(cat launcher) train.py", "only running could tell"),
        ("rm -rf out\nTRAIN", r"job.sh:1\) removes"),
        ("TRAIN\nrm -rf out", "removes"),
        ("cd out\nrm -f *.pt\nTRAIN", "removes"),
        ("for d in absent out; do rm -rf $d; done\nTRAIN", "removes"),
        ('clean() { rm -rf "$1"; }\nclean absent\nclean out\nTRAIN', "removes"),
        ("rm -rf runs/$(date +%s)\nTRAIN", "only running could tell"),
        ("X=$(rm -rf out)\nTRAIN", "removes"),
        ("echo ${X:-`rm -rf out`}\nTRAIN", "removes"),
        ("trap 'rm -rf out' EXIT\nTRAIN", "removes"),
        ("find out -delete\nTRAIN", "not known"),
        ("ls | xargs rm\nTRAIN", "not known"),
        ("sed -i s/a/b/ train.log\nTRAIN", "not known"),
        ("TRAIN > train.log", "train.log, which is there already"),
        ("LOG=train.log\nTRAIN --a 1 2>> $LOG --b 2", "there already"),
        ("TRAIN &> train.log &", "there already"),
        ("exec > train.log\nTRAIN", "there already"),
        ("> train.log\nTRAIN", "writes to"),
        ("cat <<EOF\n`rm -rf out`\nEOF\nTRAIN", "removes"),
        ("cd absent\nrm -rf *\nTRAIN", "only running could tell"),
        ('rm -f "out"/{old,new}.pt\nTRAIN', "only running could tell"),
        ("torchrun --no-python make all", "not known"),
        ("torchrun --no-python ./binary", "not known"),
        ("exec > >(tee -a train.log)\nTRAIN", "there already"),
        ("TRAIN | tee train.log", "there already"),
        ("cat > train.log <<EOF\na\nEOF\nTRAIN", "there already"),
        ("{ TRAIN; } > train.log", "only running could tell"),
        ("cp job.sh out/old.pt\nTRAIN", "there already"),
        ("pkill -f train.py\nTRAIN", "signals other processes"),
        ("TRAIN\naws s3 sync out s3://bucket", "not known"),
        ("git pull\nTRAIN", "not known"),
        ("pip install -e .\nTRAIN", "not known"),
        ("python -m pip install x\nTRAIN", "not known"),
        ("python upload_data.py\nTRAIN", "may act beyond"),
        ("source missing.sh\nTRAIN", "could not be read"),
        ("bash missing.sh\nTRAIN", "could not be followed"),
        ('eval "$(cat steps)"\nTRAIN', "only running could tell"),
        ("echo hello", "starts no Python"),
    ],
)
def test_refused(script, why, scratch):
    with pytest.raises(CannotDryRunError, match=why):
        vetted(script, scratch)


@pytest.mark.parametrize(
    ("script", "creates"),
    [
        ('set -euo pipefail\ncd "$(dirname "$0")"\nexec TRAIN "$@" 2>&1', []),
        ("export PYTHONPATH=$PWD:$PYTHONPATH\nTRAIN > /dev/null", []),
        ('source .venv/bin/activate\neval "$(conda shell.bash hook)"\nconda activate a\nTRAIN', []),
        ("N=$(nvidia-smi -L | wc -l)\necho $N >&2\ntorchrun --nproc_per_node $N train.py -E", []),
        ("git rev-parse HEAD | sed 's/a/b/g' | awk '{print $1}'\npython -c 'print(1)'\nTRAIN", []),
        ("rm -rf absent\nmkdir -p out logs\ncp job.sh logs\nTRAIN | tee logs/a", ["logs", "logs/job.sh", "logs/a"]),
        ("cd out\nnohup TRAIN > train.log 2>&1 &", ["out/train.log"]),
        ("if false; then rm -rf out; fi\nTRAIN", []),
    ],
)
def test_allowed(script, creates, scratch):
    assert [os.path.relpath(path) for path in vetted(script, scratch).creates] == creates


def test_landlock_is_enough_for_a_removal_after_the_trainer(scratch):
    scratch.landlock = 3
    assert vetted("TRAIN\nrm -rf out", scratch).is_after_trainer
    with pytest.raises(CannotDryRunError):
        vetted("rm -rf out\nTRAIN", scratch)


def test_a_program_is_known_by_its_first_line(scratch):
    assert vet([executable("fit", f"#!{sys.executable}\n")], scratch, "").starts_python
    for text, why in {
        f"#!{sys.executable} -I\n": "with -I",
        "#!/bin/sh\nrm -r out": "removes",
        "": "not known",
    }.items():
        with pytest.raises(CannotDryRunError, match=why):
            vet([executable("fit", text)], scratch, "")


def test_an_interpreter_that_ignores_the_probe_is_not_given_the_job():
    python = executable("bin/python", f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -E "$@"')
    result = cli("dry-run", "--", python, write("train.py", "open('started', 'w')"))
    assert result.exit_code == 2
    assert "does not load the probe" in result.stderr
    assert "--stand-in" in result.stderr
    assert not os.path.exists("started")


def test_a_job_of_several_nodes_is_not_started():
    result = cli("dry-run", "--select", "dry-run", "--", "torchrun", "--nnodes", 2, "train.py", "--lr", 1e-3)
    assert (result.exit_code, "started elsewhere" in result.stderr) == (2, True)


@pytest.mark.parametrize("words", [[], ["--"], ["--try-save", "a.toml"]])
def test_bad_usage(words):
    assert cli("dry-run", *words).exit_code == 2
