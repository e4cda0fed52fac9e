"""The Python file that a command starts: whether it is there, which one it is, and whether it trains."""

import pytest

from helpers import cli, facts, write

TRAIN = "python src/train.py --lr 1e-4 --batch_size 8"
INFERS = "with torch.no_grad():\n    model(load(split='train'))"


def said(script):
    return cli("check", "--target", "none", write("a.sh", script)).output


def test_a_missing_file_gets_one_notice():
    assert said(f"{TRAIN}\n{TRAIN} --seed 1").count("a.sh starts src/train.py, which was not read: it was not") == 1
    write("src/train.py", "pass")
    assert "notice" not in said(TRAIN)


@pytest.mark.parametrize(
    "script",
    [
        f"docker run image {TRAIN}",
        f"ssh host {TRAIN}",
        f"cd $1\n{TRAIN}",
        f"cat > src/train.py <<EOF\nimport a\nEOF\n{TRAIN}",
        "python ${1:-/home/a}/train.py --lr 1e-4 --batch_size 8",
        "python -m src.train --lr 1e-4 --batch_size 8",
    ],
)
def test_a_file_that_need_not_be_here_gets_none(script):
    assert "was not read" not in said(script)


def test_a_file_that_may_be_another_says_why():
    write("train.py", "import hydra\n@hydra.main(config_path='.', config_name='c')\ndef main(c): pass")
    write("c.yaml", "lr: 1.0e-4\nbatch_size: 8")
    output = said("cd $1\ntorchrun --master_port 70001 train.py")
    assert "the job may start in another folder, with another train.py" in output


@pytest.mark.parametrize(
    ("command", "code", "trains"),
    [
        ("sample/rec.py --batch_size 1", "", False),
        ("annotate_data/rewards.py --output_dir out", "", False),
        ("run_pseudo_labelling.py --output_dir out", "", False),
        ("run.py --generated_video_dir out", "", False),
        ("run.py --output_dir out", INFERS, False),
        ("run.py --output_dir out", "", True),
        ("run.py --output_dir out", f"{INFERS}\nloss.backward()", True),
        ("run.py --output_dir out", f"{INFERS}\ntrain_one_epoch(model)", True),
        ("run.py --epochs 3", INFERS, True),
        ("sample/train.py --output_dir out", INFERS, True),
    ],
)
def test_a_launcher_starts_inference_too(command, code, trains):
    write(command.split()[0], code)
    assert ("job.program" in facts(write("a.sh", f"accelerate launch {command}"))) is trains


def test_a_backend_that_is_set_on_the_models_config():
    write("src/train.py", "config._attn_implementation = 'flash_attention_2'")
    assert facts(write("a.sh", TRAIN))["attention.backend"] == "flash"


@pytest.mark.parametrize(
    "script",
    [
        "accelerate launch -m train.label in.json out.json --batch_size 16",
        "python make_samples.py --batch-size 4 --max-steps 16 --num-return-sequences 4",
    ],
)
def test_a_program_that_makes_data_is_no_run(script):
    assert "no training command was found" in said(script)
