"""Recipes in the manner of Kaldi, whose variables choose the stages that run."""

import pytest

from helpers import cli, severities, write

TRAIN = "CUDA_VISIBLE_DEVICES=0 torchrun --nproc_per_node 4 train.py --lr 1e-4 --batch_size 8"
STAGE = f"if [ $stage -le 2 ] && [ $last -ge 2 ]; then\n  {TRAIN}\nfi"
LOOP = 'while true; do\n  [ -z "${1:-}" ] && break\n  name=$(echo "$1")\n  eval $name=\\"$2\\"\n  shift 2\ndone'


@pytest.mark.parametrize("options", [". absent/parse_options.sh", ". options.sh", 'declare "$1=$2"'])
def test_a_stage_that_an_option_may_switch_on_is_a_doubtful_run(options):
    write("options.sh", LOOP)
    script = write("run.sh", f"stage=0\nlast=1\n{options}\n{STAGE}")
    assert severities(script, "--select", "launch") == {"more-ranks-than-gpus": "warning"}


def test_what_is_set_after_the_options_is_certain():
    script = write("run.sh", f". parse_options.sh\nstage=0\nlast=2\n{STAGE}")
    assert severities(script, "--select", "launch") == {"more-ranks-than-gpus": "error"}


@pytest.mark.parametrize(
    "stage",
    [
        STAGE,
        f"if [[ $last == 1 ]]; then :; else\n  {TRAIN}\nfi",
        f"case $last in 1) ;; 2)\n  {TRAIN} ;;\nesac",
        f"[ $last = 2 ] &&\n  {TRAIN}",
    ],
)
def test_a_notice_names_the_line_that_switches_the_training_off(stage):
    output = " ".join(cli("check", write("run.sh", f"stage=0\nlast=1\n{stage}")).output.split())
    assert "run.sh:4:3: this command was not checked, since run.sh:2:6 switches it off" in output


def test_no_notice_where_another_branch_trains():
    script = write("run.sh", f"a=1\nif [ $a = 2 ]; then {TRAIN}; else python train.py --lr 0.1; fi")
    assert "switches it off" not in cli("check", script).output


def test_a_folder_names_the_script_whose_training_is_switched_off():
    write("recipe/run.sh", f"stage=0\nlast=1\n{STAGE}")
    write("a.yaml", "lr: 0.001\nbatch_size: 8\nepochs: 1")
    assert "since recipe/run.sh:2:6 switches it off" in cli("check", "--target", "none", ".").output
