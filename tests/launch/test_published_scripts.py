"""Forms that published launch scripts take."""

import pytest

from helpers import as_json, facts, write

TRAIN = "python train.py --lr 1e-4 --micro_batch_size 4"


@pytest.mark.parametrize(
    "script",
    [
        f"DATA=<Specify path and prefix>_text\nSAVE=<Specify path>\n\n{TRAIN} --save $SAVE",
        "python train.py --save <path to folder> --lr 1e-4 --micro_batch_size 4",
        f"{TRAIN} <in 2>log",
        f"{TRAIN} <in >out",
        f"TEXT=$(cat <<EOF\nthe goat's face\nEOF\n)\n{TRAIN}",
    ],
)
def test_the_run_is_read(script):
    read = facts(write("a.sh", script))
    assert (read["optim.lr"], read["batch.micro"]) == (1e-4, 4)


def test_a_placeholder_is_unknown():
    assert "checkpoint.dir" not in facts(write("a.sh", f"SAVE=<your folder>\n{TRAIN} --save_dir $SAVE"))


@pytest.mark.parametrize(("switch", "trains"), [("True", False), ("False", True)])
def test_verl_may_only_validate(switch, trains):
    command = "python -m verl.trainer.main_ppo actor_rollout_ref.actor.optim.lr=1e-6 trainer.total_epochs=1"
    runs = as_json("show", "--target", "none", write("a.sh", f"{command} trainer.val_only={switch}"))["runs"]
    assert any("optim.lr" in run["facts"] for run in runs) == trains


@pytest.mark.parametrize(
    "script",
    [
        "composer -n 2 train.py --lr 1e-4 --micro_batch_size 4",
        "composer -m project.train --lr 1e-4 --micro_batch_size 4",
        f"seq 3 | xargs -n 1 -P 2 {TRAIN} --seed",
        "tmux new -d $(which python) -m torch.distributed.run train.py --lr 1e-4 --micro_batch_size 4",
        f"xargs -a hosts -I @ ssh @ {TRAIN}",
        "srun -p gpu spread.sh --nnodes=2 train.py --lr 1e-4 --micro_batch_size 4",
        f"sbatch -N 2 /site/submit.sh {TRAIN}",
        "python train.py base.py optimizer.lr 1e-4 out $OUT micro_batch_size 4",
        'python train.py lr 1e-4 micro_batch_size 4 "$@"',
        "python train.py --cfg a.yaml SOLVER.LR 1e-4 MICRO_BATCH_SIZE 4",
    ],
)
def test_the_run_is_read_behind_other_launchers_and_from_pairs(script):
    test_the_run_is_read(script)


def test_composer_counts_all_processes():
    read = facts(write("a.sh", "WORLD_SIZE=16 composer --nproc 8 train.py --lr 1e-4"))
    assert (read["parallel.processes"], read["parallel.nodes"]) == (8, 2)


def test_the_input_of_xargs_is_unknown():
    read = facts(write("a.sh", "xargs -I{} python train.py --lr 1e-4 --model_name org/{} < models"))
    assert read["optim.lr"] == 1e-4
    assert "model.name" not in read


def test_plain_arguments_are_no_pairs():
    assert "optim.lr" not in facts(write("a.sh", "python train.py lr 3"))


@pytest.mark.parametrize(
    ("path", "is_read"),
    [("/gone/ann/proj/conf/a.yaml", True), ("$WORK/code/proj/conf/a.yaml", True), ("/gone/other/conf/a.yaml", False)],
)
def test_a_path_from_where_the_project_once_was(path, is_read):
    write("proj/conf/a.yaml", "lr: 0.002\nbatch_size: 4\n")
    assert ("optim.lr" in facts(write("proj/jobs/a.sh", f"python train.py --config {path}"))) == is_read


@pytest.mark.parametrize(
    ("command", "trains"),
    [
        ("python main.py --config a.yaml mode=ppl_eval", False),
        ("python main.py --config a.yaml --run-type inference", False),
        ("python main.py --config a.yaml mode=train_and_eval", True),
        ("python pretrain.py a.yaml output_dir out evaluate True", False),
        ("torchrun project/eval/video.py --model-path out", False),
        ("torchrun project/eval/linear.py --lr 0.1", True),
        ("bash tools/missing.sh configs/finetune_small.py 8", False),
    ],
)
def test_what_counts_as_training(command, trains):
    write("a.yaml", "lr: 0.002\nbatch_size: 4\n")
    assert ("job.program" in facts(write("a.sh", command))) == trains
