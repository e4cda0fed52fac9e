"""The rules on data, the host, the clock and scaling, and the estimates under them."""

import pytest

from helpers import FIXTURES, as_json, cli, estimate, findings, severities, write
from preflight.core.units import GIB, parse_rate
from preflight.engine.gate import Gate
from preflight.engine.workspace import Options

IMAGES = "python train.py --lr 1e-3 --batch_size 64 --image_size 224"
SFT = "trl sft --model_name_or_path Qwen/Qwen2.5-7B --dtype bfloat16 --output_dir /data/x --save_strategy steps"
TITAN = FIXTURES / "torchtitan/8b.toml"


def severity(rule, script, machine=""):
    target = write("m.toml", machine) if machine else "none"
    return severities(write("job.sh", f"#!/bin/bash\n{script}\n"), target=target).get(rule)


@pytest.mark.parametrize(
    ("script", "machine", "expected"),
    [
        (f"{IMAGES} --num_workers 16", "cpus = 8", "warning"),
        (f"{IMAGES} --num_workers 10", "cpus = 8", None),
        ("yolo train model=yolov8n.pt data=a.yaml workers=16", "cpus = 2", None),
        (f"#SBATCH --gres=gpu:1\n{IMAGES} --num_workers 8", "", "warning"),
        (f"#SBATCH --exclusive\n{IMAGES} --num_workers 8", "", None),
    ],
)
def test_workers_against_cpus(script, machine, expected):
    assert severity("more-workers-than-cpus", script, machine) == expected


@pytest.mark.parametrize(
    ("flag", "expected"),
    [
        ("--data_dir /content/drive/MyDrive/birds", "warning"),
        ("--data_path /content/drive/MyDrive/birds.tar", None),
        ("--output_dir /content/drive/MyDrive/runs", None),
    ],
)
def test_a_well_known_slow_path(flag, expected):
    assert severity("data-on-slow-mount", f"{IMAGES} {flag}") == expected


def test_a_dataset_file_on_drive_may_name_local_images():
    mounts = 'workdir = "/content"\nmounts = [{ path = "/", type = "ext4" }, { path = "/b", type = "fuse.s3fs" }]'
    for root, expected in (("/b/birds", "warning"), ("/data/birds", None)):
        write("birds.yaml", f"path: {root}\ntrain: a\nval: b\nnames: [crow]\n")
        assert severity("data-on-slow-mount", "yolo train model=yolov8n.pt data=birds.yaml", mounts) == expected


@pytest.mark.parametrize(("before", "expected"), [("set -e", ["error"]), ("python prepare.py", ["warning"])])
def test_an_absent_path_may_be_made_first(before, expected):
    command = "python sft.py --model_name_or_path gpt2 --per_device_train_batch_size 1 --train_file a.jsonl"
    script = write("job.sh", f"{before}\n{command}\n")
    gate = Gate(Options(), ["bash", script])
    gate.check()
    assert [each.severity for each in gate.report.findings if each.rule == "path-absent"] == expected
    assert "path-absent" not in findings(script, target="local")


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--max_steps 10000 --save_total_limit 20", "error"),
        ("--max_steps 1000 --save_total_limit 20", None),
        ("--max_steps 10000 --save_total_limit 10 --save_only_model", None),
        ("--max_steps 10000 --save_total_limit 20 --use_peft --lora_r 16", None),
        ("--max_steps 10000 --save_total_limit 20 --resume_from_checkpoint x", "warning"),
    ],
)
def test_checkpoints_against_the_disk(flags, expected):
    disk = 'mounts = [{ path = "/data", type = "ext4", free = "200 GiB" }]'
    assert severity("checkpoints-fill-disk", f"{SFT} --save_steps 500 {flags}", disk) == expected


@pytest.mark.parametrize(("device", "expected"), [("cpu", "error"), ("nvme", None)])
def test_only_what_goes_to_the_cpu_counts_as_ram(device, expected):
    write("z.json", f'{{"zero_optimization": {{"stage": 3, "offload_optimizer": {{"device": "{device}"}}}}}}')
    command = "torchrun --nproc_per_node 2 -m trl.scripts.sft --model_name_or_path Qwen/Qwen2.5-7B --bf16"
    assert severity("host-out-of-memory", f"{command} --deepspeed z.json", 'memory = "64 GiB"') == expected


def test_a_given_step_time_settles_the_first_save():
    job = write("a.sh", f"#!/bin/bash\n#SBATCH --time=60\n{IMAGES} --max_steps 90000 --save_steps 5000\n")
    assert "first-save-after-time-limit" in findings(job, "--set", "schedule.step_seconds=1")
    assert "first-save-after-time-limit" not in findings(job, "--set", "schedule.step_seconds=0.5")


def test_disk_and_time_of_a_known_run():
    run = estimate(TITAN, target="8xH100")
    assert run["disk"]["checkpoint_bytes"]["likely"] == 12 * 8_030_261_248
    assert run["host"]["bytes"]["likely"] == 16 * GIB
    time = run["time"]
    assert (time["steps"], time["tokens"]["likely"]) == (5000, 5000 * 2**20)
    # torchtitan publishes 5,762 tokens a second on each GPU for this model.
    assert time["step_seconds"]["low"] < 2**20 / 8 / 5762 < time["step_seconds"]["high"]
    assert time["seconds_between_saves"]["likely"] == pytest.approx(time["wall_seconds"]["likely"] / 10, abs=1)


def test_targets_are_compared():
    targets = ["--target", "8xH100", "--target", "8xA100 40GB"]
    fast, slow = as_json("estimate", TITAN, *targets)["runs"]
    assert fast["time"]["step_seconds"]["likely"] < slow["time"]["step_seconds"]["likely"]
    rows = cli("estimate", TITAN, *targets).stdout.splitlines()[-2:]
    assert [row.split()[0] for row in rows] == ["8xH100", "8xA100"]


@pytest.mark.parametrize(
    ("text", "rate"), [("10 Gbit/s", 1.25e9), ("8GbE", 1e9), ("8x400 Gbps", 4e11), ("12 GB/s", 12e9), ("fast", None)]
)
def test_network_speeds(text, rate):
    assert parse_rate(text) == rate


def test_a_small_run_is_not_spread_thinly_over_a_large_target():
    config = write("a.yaml", "lr: 0.001\nmicro_batch_size: 1\nworld_size: 8\ntensor_parallel_size: 2\n")
    assert "tensor-parallel-across-nodes" not in findings(config, target="64xH100")
