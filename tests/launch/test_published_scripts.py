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
