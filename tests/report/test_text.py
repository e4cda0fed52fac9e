import pytest

from helpers import FIXTURES, cli, spawn, write

EXPECTED = """\
warning[batch-in-tokens]: `optim.batch_size` counts sequences: 524,288 of 1,024 tokens each is 537M tokens a step
  --> 150m.toml:11:14
   |
11 | batch_size = 524288 # half a million tokens, as in the GPT-3 paper
   |              ^^^^^^
20 | seq_length = 1024
   |              ---- the longest row in tokens
   = why: Papers give batch sizes in tokens, but this key counts sequences, so each step is far larger than
          was meant.
   = help: set `optim.batch_size` to 512, which is 524,288 tokens

1 warning in 150m.toml. 2 rules ran, 1 not checked for want of machine.mounts.
"""


def test_a_finding_and_the_summary():
    config = write("150m.toml", (FIXTURES / "prime/150m.toml").read_text())
    assert (
        cli("check", config, "--target", "4xH100", "--select", "batch,checkpoint-storage-ephemeral").stdout == EXPECTED
    )


def test_verbose_lists_what_was_not_checked():
    text = cli("check", FIXTURES / "prime/150m.toml", "--target", "none", "-v").stdout
    assert "not checked: out-of-memory on" in text
    assert "needs machine.gpus (--target)" in text


def test_a_fault_in_a_shared_env_file_is_shown_once():
    configs = [write(f"{name}.toml", "lr = 1e-3\nepochs = 3") for name in "ab"]
    text = cli("check", *configs, FIXTURES / "mac/half-capped.env", "--target", "none").stdout
    assert text.count("error[mps-watermark-pair]") == 1
    assert "1 error in 2 files" in text


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.env", "WANDB_API_KEY=hunter2hunter2\nPYTORCH_MPS_HIGH_WATERMARK_RATIO=0.6"),
        ("a.env", 'HF_TOKEN="hunter2hunter2'),
        ("a.env", "HF_TOKEN hunter2hunter2"),
        ("a.json", '{"hub_token": "hunter2hunter2", "lr": 1e-3, "max_steps": 9, "save_steps": 9}'),
    ],
)
def test_secrets_are_not_shown(name, text):
    checked = cli("check", write(name, text), "--target", "none").output
    assert f"--> {name}" in checked
    assert "hunter2" not in checked + cli("show", name, "--target", "none").output


def test_text_from_a_file_cannot_drive_the_terminal():
    config = write("a.env", "PYTORCH_MPS_HIGH_WATERMARK_RATIO=0.6 # \x1b]0;title\x07")
    assert "\x1b]" not in spawn("check", config, "--target", "none", FORCE_COLOR="1").stdout


def test_colour_follows_the_environment():
    arguments = ("check", FIXTURES / "prime/150m.toml", "--target", "none")
    assert "\x1b[" in spawn(*arguments, FORCE_COLOR="1").stdout
    assert "\x1b[" not in spawn(*arguments, FORCE_COLOR="1", NO_COLOR="1").stdout


def test_carets_stay_under_the_value_on_a_long_or_wide_line():
    config = write(
        "a.json", '{"note": "' + "x" * 500 + '", "lr": 1e-3, "max_steps": 900, "名前": 1, "save_steps": 999}'
    )
    lines = cli("check", config, "--target", "none").stdout.splitlines()
    carets = next(number for number, line in enumerate(lines) if "^" in line)
    assert lines[carets].index("^^^") == lines[carets - 1].index("999") + len("名前")
    assert len(lines[carets - 1]) < 120


def test_a_broken_file_does_not_make_the_others_look_unchecked():
    good, broken = write("good.yaml", "lr: 0.1\nepochs: 3"), write("broken.yaml", "lr: [0.1\nepochs: 3")
    alone, both = (
        cli("check", *files, "--target", "none").stdout.splitlines()[-1] for files in ([good], [good, broken])
    )
    assert both.partition(". ")[2] == alone.partition(". ")[2] + " 1 file had a config that could not be read."
    assert "for want of a readable training config" in cli("check", broken, "--target", "none").stdout


def test_a_package_that_is_assumed_absent_is_said_in_words():
    config = write("sft.yaml", "model_name_or_path: gpt2\nlearning_rate: 1.0e-4\nnum_train_epoch: 1")
    assert "assumed: trl is not installed (" in cli("check", config).stdout


def test_an_estimate_far_above_the_card_says_so_though_it_is_not_certain():
    config = write("sft.yaml", "model_name_or_path: acme/own-70b\nlearning_rate: 1.0e-5\nmax_length: 512")
    assert "target T4: is unlikely to fit" in cli("estimate", config, "--target", "T4").stdout


def test_the_summary_of_a_tracked_run_is_no_config():
    summary = write("summary.json", '{"_step": 10, "_runtime": 3.5, "learning_rate": 0.001, "epochs": 2}')
    assert cli("check", summary).exit_code == 2


def test_what_many_files_repeat_is_shown_once_with_their_places():
    for number in range(5):
        write(f"{number}.yaml", "lr: 0.1\nbatch_size: 8\nepochs: 1\nwarmup_steps: 010\n")
    output = cli("check", "--target", "none", "--select", "yaml-number-misread", ".").output
    assert output.count("warning[yaml-number-misread]") == 1
    assert all(f"{number}.yaml:4" in output for number in range(5))
    assert "5 warnings in 5 files" in output
    assert cli("check", "--target", "none", "-v", ".").output.count("warning[yaml-number-misread]") == 5
    assert cli("check", "--target", "none", "0.yaml", "1.yaml").output.count("warning[yaml-number-misread]") == 2


def test_each_error_is_shown_in_full():
    for number in range(5):
        write(f"{number}.env", "PYTORCH_MPS_HIGH_WATERMARK_RATIO=0.5\n")
    assert cli("check", "--target", "M4 Max 64GB", ".").output.count("error[mps-watermark-pair]") == 5


def test_the_summary_says_when_a_script_starts_no_run():
    write("idle.sh", "export A=1\n")
    write("busy.sh", "python train.py --lr 0.1 --batch_size 8 --epochs 1\n")
    assert cli("check", "--target", "none", "idle.sh").output.endswith("No training run was read.\n")
    assert "No training run" not in cli("check", "--target", "none", "busy.sh").output


def test_the_hook_says_what_it_did_when_asked():
    write("idle.sh", "export A=1\n")
    assert cli("check", "--hook", "idle.sh").output == ""
    assert "no training command was found" in cli("check", "--hook", "-v", "idle.sh").output
