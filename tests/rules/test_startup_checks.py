"""What frameworks check as they start: devices, schedules and shared values, each beside its working neighbour."""

import json

import pytest

from helpers import findings, severities, write

FIT = "model:\n  class_path: project.Model\ntrainer:\n  max_epochs: 3\n"
HYDRA = "model:\n  lr: 0.001\nbatch_size: 8\ntrainer:\n  _target_: lightning.Trainer\n  max_epochs: 3\n"
OWN = "python train.py --lr 1e-4 --batch_size 8 --epochs 3"
YOLO = "yolo detect train model=yolo11n.pt data=coco8.yaml"
MEGATRON = "torchrun --nproc_per_node 8 pretrain_gpt.py --seq-length 2048 --micro-batch-size 4 --lr 1e-4"
FACTORY = "model_name_or_path: Qwen/Qwen2.5-0.5B\ndo_train: true\nfinetuning_type: lora\ndataset: identity\n"
TRAINER = "deepspeed run_clm.py --model_name_or_path gpt2 --do_train --deepspeed ds.json"
DEEPSPEED = "class_path: lightning.pytorch.strategies.DeepSpeedStrategy"


def script(command):
    return write("a.sh", f"#!/bin/bash\n{command}\n")


def trainer(start, keys):
    return write("a.yaml", start + "".join(f"  {key}\n" for key in keys.split("; ")))


@pytest.mark.parametrize("start", [FIT, HYDRA])
@pytest.mark.parametrize(
    ("keys", "target", "severity"),
    [
        ("devices: [1]", "1xA100", "error"),
        ("devices: [1]", "2xA100", None),
        ("devices: [1]", "none", None),
        ("devices: '2,3'; accelerator: gpu", "2xA100", "error"),
        ("devices: 2", "2xA100", None),
        ("devices: -1", "2xA100", None),
        ("devices: 2; accelerator: auto", "M2 16GB", "error"),
        ("devices: 2; accelerator: cpu", "M2 16GB", None),
        ("devices: 2; accelerator: ${oc.env:KIND}", "M2 16GB", None),
        ("devices: [1]; accelerator: tpu", "1xA100", None),
    ],
)
def test_lightnings_devices(start, keys, target, severity):
    assert severities(trainer(start, keys), target=target).get("gpu-index-not-visible") == severity


@pytest.mark.parametrize(("start", "rule"), [(FIT, "more-ranks-than-gpus"), (HYDRA, "gpu-index-not-visible")])
def test_too_many_devices_are_reported_once(start, rule):
    assert severities(trainer(start, "devices: 4"), target="2xA100") == {rule: "error"}


@pytest.mark.parametrize(
    ("command", "severity"),
    [
        (f"{YOLO} device=4,5", "error"),
        (f"{YOLO} device=2,3", None),
        (f"CUDA_VISIBLE_DEVICES=2,3 {YOLO} device=2,3", None),
        (f"{YOLO} device=-1,-1", None),
        (f"{OWN} --gpus 3,4", "warning"),
        (f"{OWN} --gpus 4", None),
        (f"{OWN} --device 4", "warning"),
    ],
)
def test_indices_on_four_gpus(command, severity):
    assert severities(script(command), target="4xA100").get("gpu-index-not-visible") == severity


@pytest.mark.parametrize(
    ("keys", "severity"),
    [
        ("devices: 0", "error"),
        ("devices: [0]", None),
        ("devices: [0]; accelerator: cpu", "error"),
        ("strategy: deepspeed_stage_2; gradient_clip_algorithm: value", "error"),
        ("strategy: ddp; gradient_clip_algorithm: value", None),
        (f"strategy: {{{DEEPSPEED}, init_args: {{config: {{gradient_accumulation_steps: 2}}}}}}", "error"),
        (f"strategy: {{{DEEPSPEED}, init_args: {{config: {{gradient_clipping: 1.0}}}}}}", None),
    ],
)
def test_lightnings_refusals(keys, severity):
    assert severities(trainer(FIT, keys)).get("lightning-argument-refused") == severity


@pytest.mark.parametrize(
    ("flags", "severity"),
    [
        ("--train-iters 10 --lr-warmup-iters 2000", "error"),
        ("--train-iters 10 --lr-warmup-iters 2000 $(cat more)", "warning"),
        ("--train-iters 10 --lr-warmup-iters 2000 --lr-decay-iters 9000", None),
        ("--train-iters 10 --lr-warmup-iters 2000 --skip-train", None),
        ("--train-iters 9000 --lr-warmup-iters 100 --lr-decay-iters 100", "error"),
        ("--train-samples 1000 --lr-warmup-samples 1000", "error"),
    ],
)
def test_megatrons_warmup(flags, severity):
    found = severities(script(f"{MEGATRON} {flags}"))
    assert found.get("megatron-schedule-conflict") == severity
    assert not severity or not found.keys() & {"warmup-covers-run", "decay-ends-in-warmup"}


@pytest.mark.parametrize(
    ("flags", "severity"),
    [("", "error"), ("--save-interval 100", None), ("--save-interval $EVERY", None), ("$(cat more)", "warning")],
)
def test_megatrons_save_interval(flags, severity):
    found = severities(script(f"{MEGATRON} --train-iters 1000 --save out {flags}"))
    assert found.get("checkpoint-settings-refused") == severity


@pytest.mark.parametrize(
    ("keys", "version", "severity"),
    [
        ("evaluation_strategy: steps\nval_size: 0", "0.7.0", "error"),
        ("evaluation_strategy: steps\nval_size: 0.1", "0.7.0", None),
        ("evaluation_strategy: steps\ndev_ratio: 0.1", "0.1.0", None),
        ("predict_with_generate: true\nval_size: 0.1", "0.8.2", "error"),
        ("predict_with_generate: true\nval_size: 0.1", "0.9.3", "error"),
        ("predict_with_generate: true\nval_size: 0.1", "0.9.4", None),
        ("predict_with_generate: true\neval_dataset: identity", "0.9.3", None),
        ("predict_with_generate: true", "0.9.5", "error"),
    ],
)
def test_llamafactorys_evaluation_data(keys, version, severity):
    found = severities(write("a.yaml", FACTORY + keys), "--set", f"packages.llamafactory={version}")
    assert found.get("llamafactory-training-conflict") == severity


def deepspeed(**settings):
    write("ds.json", json.dumps({"train_batch_size": "auto", "zero_optimization": {"stage": 2}} | settings))


@pytest.mark.parametrize(
    ("settings", "flags", "severity"),
    [
        ({"gradient_accumulation_steps": "8"}, "--gradient_accumulation_steps 8", "error"),
        ({"gradient_accumulation_steps": 8}, "--gradient_accumulation_steps 8", None),
        ({"gradient_accumulation_steps": "auto"}, "--gradient_accumulation_steps 8", None),
        ({"bf16": {"enabled": "true"}}, "--bf16", "error"),
        ({"fp16": {"enabled": True}}, "--bf16", "error"),
        ({"bf16": {"enabled": True}}, "--fp16", "error"),
        ({"fp16": {"enabled": False}}, "--bf16", None),
        ({"fp16": {"enabled": True}}, "", "warning"),
    ],
)
def test_deepspeeds_values_against_the_trainers(settings, flags, severity):
    deepspeed(**settings)
    assert severities(script(f"{TRAINER} {flags}")).get("deepspeed-differs-from-trainer") == severity


@pytest.mark.parametrize(("more", "severity"), [({}, "error"), ({"nvme_path": "/scratch"}, None)])
def test_nvme_needs_a_folder(more, severity):
    deepspeed(zero_optimization={"stage": 3, "offload_optimizer": {"device": "nvme"} | more})
    assert severities(script(TRAINER)).get("deepspeed-settings-conflict") == severity


@pytest.mark.parametrize(
    ("options", "flags", "is_reported"),
    [("", "", True), ("--ipc=host", "", False), ("", "--num_workers 0", False), ("", "--seq_len 512", False)],
)
def test_dockers_default_shm_with_unknown_workers(options, flags, is_reported):
    assert ("shm-too-small" in findings(script(f"docker run --gpus all {options} image {OWN} {flags}"))) == is_reported


def test_an_index_beyond_a_jobs_share_may_exist():
    job = script(f"#SBATCH --gres=gpu:2\n{YOLO} device=2,3")
    assert severities(job, target="4xA100")["gpu-index-not-visible"] == "warning"
