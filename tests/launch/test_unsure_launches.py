"""Commands that may well work, though what is on disk or in the directives suggests otherwise."""

import pytest

from helpers import facts, severities, write

PARSER = "import argparse\np = argparse.ArgumentParser()\np.add_argument('--lr')\nargs = p.parse_args()\n"
HYDRA = "import hydra\n@hydra.main({}, config_path='conf', config_name='main')\ndef main(cfg): ...\n"
JOB = "#!/bin/bash\n#SBATCH --nodes=1 --gres=gpu:4 --ntasks-per-node={}\n{}\n"


@pytest.fixture
def hydra():
    write("fit.py", HYDRA.format("version_base=None"))
    write("conf/main.yaml", "lr: 0.001\nbatch_size: 8\ntrainer: {_target_: lightning.Trainer, devices: 4}\n")


@pytest.mark.parametrize(
    ("start", "severity"),
    [
        ("python train.py", "error"),
        ("cd jobs; python ../train.py", "error"),
        ("docker run -v $PWD:/app -w /app image python train.py", "error"),
        ("python $UPSTREAM/train.py", "warning"),
        ("cd $UPSTREAM; python train.py", "warning"),
        ("git clone $URL fork; cd fork; python train.py", "warning"),
        ("docker run image python train.py", "warning"),
        ("ssh node python train.py", "warning"),
    ],
)
def test_a_flag_is_refused_only_by_the_file_that_surely_runs(start, severity):
    write("train.py", PARSER)
    assert severities(write("jobs/a.sh", f"{start} --lr 1e-4 --epochs 3"))["flag-not-in-script"] == severity


def test_two_trainers_of_one_name():
    write("train.py", PARSER)
    write("second/train.py", PARSER.replace("--lr", "--epochs"))
    assert severities(write("second/a.sh", "python train.py --epochs 3"))["flag-not-in-script"] == "warning"


@pytest.mark.parametrize(
    ("before", "is_error"),
    [
        ("true", True),
        ("sed s/lr/rate/ conf/main.yaml", True),
        ("cp conf/main.yaml $OUT/conf/main.yaml", True),
        ("cp conf/main.yaml backup/", True),
        ("cd $OTHER", False),
        ("sed -i s/lr/rate/ conf/main.yaml", False),
        ("(yq -i '.rate = 1' conf/main.yaml)", False),
        ("echo 'rate: 1' >> conf/main.yaml", False),
        ("echo 'rate: 1' | tee -a conf/main.yaml", False),
        ("cp mine.yaml conf/main.yaml", False),
        ("cp mine/main.yaml conf", False),
    ],
)
def test_an_override_is_refused_only_by_the_config_that_surely_loads(hydra, before, is_error):
    script = write("a.sh", f"{before}\npython fit.py rate=0.1")
    assert ("error" in severities(script).values()) == is_error
    assert facts(script)["batch.size"] == 8


def test_old_hydra_may_take_any_key(hydra):
    write("fit.py", HYDRA.format("strict=False"))
    assert "hydra-override-refused" not in severities(write("a.sh", "python fit.py rate=0.1"))


@pytest.mark.parametrize(
    ("command", "severity"),
    [
        ("python fit.py", "error"),
        ("python fit.py -m lr=0.1,0.01", "error"),
        ("python fit.py -m hydra/launcher=submitit_slurm", None),
        ("python fit.py +trainer.strategy=dp", None),
        ("unset ${!SLURM_@}\npython fit.py", "warning"),
        ("for name in $(compgen -v SLURM); do unset $name; done\npython fit.py", "warning"),
    ],
)
def test_lightning_may_not_take_its_processes_from_slurm(hydra, command, severity):
    assert severities(write("a.sbatch", JOB.format(1, command))).get("task-count-mismatch") == severity


@pytest.mark.parametrize("line", ["del os.environ['SLURM_NTASKS']", "SLURMEnvironment.detect = lambda: False"])
def test_the_trainer_may_hide_slurm(hydra, line):
    write("fit.py", HYDRA.format("version_base=None") + line)
    assert "task-count-mismatch" not in severities(write("a.sbatch", JOB.format(1, "python fit.py")))


@pytest.mark.parametrize(
    ("command", "severity"),
    [
        ("srun torchrun --nproc_per_node 2", "error"),
        ("srun torchrun --standalone --nproc_per_node 4", "error"),
        ("srun --gpus-per-task 2 torchrun --standalone --nproc_per_node 2", "warning"),
        ("export SLURM_NTASKS=1\nsrun torchrun --nproc_per_node 4", None),
    ],
)
def test_several_torchruns_on_a_node(command, severity):
    script = write("a.sbatch", JOB.format(2, f"{command} train.py --lr 1e-4"))
    assert severities(script).get("task-count-mismatch") == severity


@pytest.mark.parametrize(
    ("option", "program", "is_reported"),
    [
        ("-A lab", "train.py", True),
        ("-A lab@cpu", "train.py", False),
        ("-A lab@cpu", "train.py --device cuda", True),
        ("-A lab", "train_with_submitit.py", False),
    ],
)
def test_a_job_that_needs_no_gpu_itself(option, program, is_reported):
    script = write("a.sbatch", f"#!/bin/bash\n#SBATCH {option}\npython {program} --lr 1e-4 --batch_size 8")
    assert ("no-gpu-requested" in severities(script, target="8xH100")) == is_reported


def test_a_job_that_another_submits_has_its_own_limits():
    write("inner.sbatch", "#!/bin/bash\n#SBATCH --gres=gpu:1\npython train.py --lr 1e-4")
    read = facts(write("a.sbatch", "#!/bin/bash\n#SBATCH -p cpu --mem=2G --time=5\nsbatch inner.sbatch"))
    assert not read.keys() & {"job.memory", "job.time_limit", "job.without_gpus", "hardware.device"}


def test_an_unknown_switch_takes_no_option_for_its_value():
    assert facts(write("a.sh", "srun --of-this-site -c 12 python train.py --lr 1e-4"))["job.cpus"] == 12


@pytest.mark.parametrize(
    ("line", "is_cut"), [("last=out/$lr", False), ("status=$?", False), ("epochs=3", True), ("lr=$lr", True)]
)
def test_an_assignment_below_a_spare_backslash(line, is_cut):
    script = f"for lr in 0.1 0.01; do\n  python train.py --lr $lr --init $last \\\n\n  {line}\ndone"
    assert ("broken-continuation" in severities(write("a.sh", script))) == is_cut
