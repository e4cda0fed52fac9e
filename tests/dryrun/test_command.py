"""Real trainers under the probe: each fault gets its finding, and a healthy one gets none."""

import math
import os
import sys
import venv
from pathlib import Path

import pytest
import torch
from dry_runs import LOOP, TRAINERS, dry_run, snapshot

from helpers import cli, spawn, write

HF = [sys.executable, TRAINERS / "hf_trainer.py", "--output_dir", "out", "--use_cpu", "--max_steps", "900"]


@pytest.fixture(autouse=True)
def _no_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


def healthy(*words):
    before = snapshot()
    trial = dry_run(*words)
    # A Mac's GPU cannot be hidden.
    assert (set(trial["found"]) - {"dry-run-idle-gpu"}, trial["code"]) == (set(), 0), trial
    assert snapshot() == before
    return trial


def test_a_plain_loop_in_a_python_without_preflight(monkeypatch):
    venv.create("env", symlinks=True)
    (packages,) = Path("env").glob("lib/*/site-packages")
    (packages / "torch.pth").write_text(str(Path(torch.__file__).parent.parent))
    monkeypatch.delenv("PYTHONPATH", raising=False)
    write("train.sh", f"set -e\nenv/bin/python -c 'import preflight' && exit\nenv/bin/python {LOOP[1]} --workers fork")
    trial = healthy("--try-save", "--", "bash", "train.sh")
    assert (trial["outcome"], trial["subject"], trial["steps"], trial["device"]) == ("completed", "command", 8, "cpu")
    assert (trial["parameters"], trial["shapes"], trial["attention_kernel"]) == (5216, [[4, 16]], "flash")
    assert trial["initial_loss"] == pytest.approx(math.log(64), abs=0.5)
    assert trial["save"]["bytes"] > 3 * 4 * 5216  # the weights and AdamW's two moments
    assert None not in (trial["step_seconds"], trial["data_wait_seconds"], trial["peak_host_bytes"])


@pytest.mark.parametrize("flags", ["--workers spawn --scaler plain", "--scaler fused"])
def test_the_steps_that_a_scaler_skips_are_normal(flags):
    trial = healthy("--steps", 4, "--", *LOOP, *flags.split())
    assert trial["steps"] == 4
    assert trial["skipped_steps"] > 0
    assert trial["initial_loss"] == pytest.approx(math.log(64), abs=0.5)


def test_torchrun_in_a_wrapper():
    write("train.sh", f"mkdir -p logs/a\ntorchrun --standalone --nproc_per_node 2 {LOOP[1]} 2>&1 | tee logs/a/out.txt")
    trial = healthy("--", "bash", "train.sh")
    assert (trial["steps"], trial["processes"]) == (8, 2)


def test_accelerate_launch():
    trial = healthy("--steps", 3, "--", "accelerate", "launch", "--cpu", TRAINERS / "accelerated.py")
    assert (trial["outcome"], trial["steps"], trial["classes"]) == ("completed", 3, 4)


def test_the_trainer_keeps_the_checkpoint_that_it_would_rotate_away():
    write("out/checkpoint-500/model.safetensors", "a week of work")
    flags = "--save_steps 2 --save_total_limit 1 --gradient_accumulation_steps 4 --gradient_checkpointing"
    trial = healthy("--", *HF, *flags.split())
    assert (trial["outcome"], trial["steps"], trial["attention_kernel"]) == ("stopped", 2, "flash")
    assert trial["initial_loss"] == pytest.approx(math.log(64), abs=0.5)  # not divided by the accumulation
    assert trial["estimated_bytes"] is None


def test_lightning():
    trial = healthy("--", sys.executable, TRAINERS / "lightning_trainer.py")
    assert trial["steps"] >= 6
    assert trial["parameters"] == 36


@pytest.mark.parametrize(
    ("words", "rule", "said"),
    [
        ("crash", "crashed", "beyond its embedding table"),
        ("nan-loss", "not-finite", "the loss in step 2"),
        ("nan-gradients", "not-finite", "the gradients in step 1"),
        ("nan-gradients --scaler plain", "not-finite", "at each of 20 loss scales"),
        ("initial-loss", "initial-loss", "among 64 classes scores 4.2"),
        ("slow-data", "data-starved", "more workers"),
        ("shape-churn", "shape-churn", "with flash attention"),
        ("leak", "memory-grows", "MiB at every step"),
        ("no-step --stop-after 5", "no-step", "made 0 steps on cpu: it ended by itself"),
        ("unsaveable", "save-failed", "pickle"),
    ],
)
def test_each_fault_gets_its_finding(words, rule, said):
    if words == "leak" and sys.platform != "linux":
        pytest.skip("memory in use on a CPU is read from glibc")
    trial = dry_run("--strict", "--try-save", "--ignore", "dry-run-idle-gpu", "--", *LOOP, *words.split())
    assert (list(trial["found"]), trial["code"], snapshot()) == ([f"dry-run-{rule}"], 1, {}), trial
    assert said in "{message} {help}".format(**trial["found"][f"dry-run-{rule}"])


def test_the_watch_stops_a_trainer_at_its_limit():
    trial = dry_run("--max-memory", "700MiB", "--steps", 8, "--", *LOOP, "hog")
    assert (trial["outcome"], trial["code"]) == ("out-of-memory", 1)
    assert "above the 700 MiB allowed" in trial["found"]["dry-run-out-of-memory"]["message"]


def test_little_headroom():
    command = ["--steps", 2, "--", *LOOP, "hog"]
    peak = healthy(*command)["peak_host_bytes"]
    assert "dry-run-little-headroom" in dry_run("--max-memory", f"{round(1.04 * peak)}B", *command)["found"]


def test_an_idle_gpu_and_too_little_time(nvml, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    command = ["--select", "dry-run", "--timeout", 600, "--", *LOOP, "--lr=1e-3", f"--max_steps={10**9}"]
    done = spawn("dry-run", *command, **nvml("healthy"), SLURM_JOB_END_TIME="1")
    assert "the command trained on the CPU, beside an idle" in done.stdout
    assert "1,000,000,000 steps of" in done.stdout
    assert "step 1: loss" not in done.stdout
    assert "dry run: step 8/8" in done.stderr


def test_a_crash_shows_the_end_of_the_output():
    result = cli("dry-run", "--", sys.executable, write("train.py", "print('loading')\nimport not_installed"))
    assert result.exit_code == 1
    assert "| loading" in result.stdout
    assert "the job's Python lacks `not_installed`" in result.stdout


def test_a_resized_flan_t5_starts_at_a_loss_of_hundreds():
    from huggingface_hub import snapshot_download

    try:
        snapshot_download("google/flan-t5-small", allow_patterns=["*.json", "*.safetensors", "spiece.model"])
    except OSError as error:  # the hub's own errors derive from it
        pytest.skip(f"the Hugging Face hub cannot be reached: {error}")
    command = ["--steps", 2, "--", "env", "HF_HUB_OFFLINE=1", sys.executable, TRAINERS / "flan_t5.py"]
    assert healthy(*command)["initial_loss"] < 3
    trial = dry_run(*command, "--resize")
    assert trial["initial_loss"] > 100
    assert "dry-run-initial-loss" in trial["found"]
    assert os.listdir() == []
