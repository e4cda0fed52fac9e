"""Faults that only some releases have, on both sides of each bound."""

import pytest

from helpers import as_json, findings, severities, write
from saved_files import trainer_folder

TUNE = "--model_name_or_path Qwen/Qwen2.5-0.5B --learning_rate 2e-6 --per_device_train_batch_size 4"
CLM = f"python run_clm.py {TUNE} --do_train"


def judged(rule, command, packages, target="none"):
    pins = [word for package in packages.split() for word in ("--set", f"packages.{package}")]
    return severities(write("a.sh", f"{command}\n"), "--select", rule, *pins, target=target).get(rule)


@pytest.mark.parametrize(
    ("flag", "packages", "severity"),
    [
        ("--fp16", "accelerate=1.9.0 torch=2.8.0", "error"),
        ("--fp16", "accelerate=0.29.3 torch=2.6.0", None),
        ("--fp16", "accelerate=1.16.0 torch=2.7.1", "error"),
        ("--fp16", "accelerate=1.11.0 torch=2.8.0", None),
        ("--fp16", "torch=2.7.1", "warning"),
        ("--fp16", "torch=2.4.1", "error"),
        ("--bf16", "accelerate=1.9.0 torch=2.8.0 transformers=4.57.1", "warning"),
        ("--bf16", "accelerate=1.9.0 torch=2.8.0 transformers=5.0.0", "error"),
        ("--bf16", "accelerate=1.11.0 torch=2.6.0", None),
    ],
)
def test_mixed_precision_on_a_mac(flag, packages, severity):
    assert judged("precision-not-on-device", f"{CLM} {flag}", packages, "M4 Max 64GB") == severity


@pytest.mark.parametrize(
    ("packages", "severity"),
    [
        ("trl=0.26.2 transformers=4.57.1", "error"),
        ("trl=0.27.0 transformers=4.57.1", None),
        ("trl=0.26.2 transformers=5.0.0", None),
        ("transformers=4.57.1", None),
    ],
)
def test_trls_checkpointing_under_ddp(packages, severity):
    command = f"torchrun --nproc_per_node 2 -m trl.scripts.sft {TUNE} --use_peft --gradient_checkpointing"
    assert judged("reentrant-checkpointing-with-ddp", command, packages) == severity


@pytest.mark.parametrize(
    ("program", "trl", "severity"),
    [
        ("trl grpo", "0.15.2", "error"),
        ("trl grpo", "0.16.0", None),
        ("trl sft", "0.15.2", None),
        ("python my_grpo.py", "0.14.0", "warning"),
    ],
)
def test_early_grpo_with_lora(program, trl, severity):
    command, rule = (
        f"{program} {TUNE} --use_peft --gradient_checkpointing",
        "reentrant-checkpointing-with-frozen-layers",
    )
    assert judged(rule, command, f"trl={trl} transformers=4.49.0") == severity


@pytest.mark.parametrize(
    ("processes", "flags", "gpus", "trl", "severity"),
    [
        (1, "", 1, "0.14.0", "error"),
        (1, "", 1, "0.15.0", None),
        (1, "--vllm_device cuda:0", 1, "0.14.0", None),
        (2, "--vllm_device auto", 2, "0.15.2", "error"),
        (1, "--vllm_device cuda:2", 2, "0.15.2", "error"),
        (2, "", 2, "0.16.0", None),
    ],
)
def test_the_gpu_for_vllm(processes, flags, gpus, trl, severity):
    command = f"torchrun --nproc_per_node {processes} -m trl.scripts.grpo {TUNE} --use_vllm {flags}"
    assert judged("no-gpu-left-for-vllm", command, f"trl={trl}", f"{gpus}xH100") == severity


@pytest.mark.parametrize(
    ("model", "packages", "severity"),
    [
        ("meta-llama/Llama-2-7b-hf", "transformers=4.44.2 deepspeed=0.15.0", "error"),
        ("meta-llama/Llama-2-13b-hf", "transformers=4.44.2 deepspeed=0.15.0", None),  # a width of 5120
        ("meta-llama/Llama-2-7b-hf", "transformers=4.45.0 deepspeed=0.15.0", None),
        ("meta-llama/Llama-2-7b-hf", "transformers=4.44.2 deepspeed=0.14.5", None),
    ],
)
def test_the_prefetch_bucket(model, packages, severity):
    write("ds.json", '{"zero_optimization": {"stage": 3, "stage3_prefetch_bucket_size": "auto"}}')
    command = f"deepspeed run_clm.py --model_name_or_path {model} --do_train --deepspeed ds.json"
    assert judged("deepspeed-bucket-not-whole", command, packages) == severity


@pytest.mark.parametrize(
    ("variable", "optimizer", "severity"), [("", True, "error"), ("", False, "warning"), ("1", True, None)]
)
def test_resuming_on_a_torch_that_loads_weights_only(variable, optimizer, severity):
    saved = trainer_folder("out/checkpoint-500", optimizer=optimizer)
    command = f"TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD={variable} {CLM} --resume_from_checkpoint {saved}"
    assert judged("package-versions-conflict", command, "transformers=4.46.3 torch=2.6.0") == severity


def test_resuming_on_an_old_torch_is_one_fault():
    script = write("a.sh", f"{CLM} --resume_from_checkpoint {trainer_folder('out/checkpoint-500')}\n")
    found = severities(script, "--set", "packages.transformers=4.52.4", "--set", "packages.torch=2.5.1")
    assert [rule for rule, severity in found.items() if severity == "error"] == ["resume-needs-newer-torch"]


@pytest.mark.parametrize(
    ("batch", "version", "severity"), [(-1, "8.2.28", "warning"), (-1, "8.2.29", "error"), (9, "8.3.210", None)]
)
def test_yolo_on_two_gpus(batch, version, severity):
    command = f"yolo detect train model=yolo11n.pt data=coco8.yaml device=0,1 batch={batch}"
    assert judged("yolo-batch-over-gpus", command, f"ultralytics={version}") == severity


@pytest.mark.parametrize(("gpu", "version"), [("GTX 1660 6GB", "8.3.44"), ("T4", "8.3.40")])
def test_yolos_amp_is_sound_elsewhere(gpu, version):
    command = "yolo detect train model=yolo11n.pt data=coco8.yaml"
    assert judged("yolo-amp-gives-nan", command, f"ultralytics={version}", gpu) is None


@pytest.mark.parametrize(("transformers", "severity"), [("4.38.2", "error"), ("4.39.0", None)])
def test_four_bits_under_zero_3(transformers, severity):
    write("ds.json", '{"zero_optimization": {"stage": 3}}')
    command = f"trl sft {TUNE} --use_peft --load_in_4bit --deepspeed ds.json"
    assert judged("quantized-cannot-be-sharded", command, f"transformers={transformers}") == severity


@pytest.mark.parametrize(("system", "severity"), [("windows", "error"), ("linux", None)])
def test_torchtunes_bf16(system, severity):
    model = "model: {_component_: torchtune.models.llama3_2.llama3_2_1b}\noptimizer: {_component_: torch.optim.AdamW}\n"
    config = write("a.yaml", f"{model}batch_size: 2\nepochs: 1\ndevice: cuda\ndtype: bf16\n")
    assert severities(config, target=write("m.toml", f'os = "{system}"')).get("torchtune-training-conflict") == severity


def test_peer_to_peer_with_the_driver_unknown_is_not_checked():
    script = write("a.sh", f"torchrun --nproc_per_node 2 run_clm.py {TUNE} --do_train\n")
    answer = as_json("check", "--target", "2xRTX 4090", script)
    needs = {each["rule"]: each["needs"] for each in answer["not_checked"]}
    assert needs["rtx-40-peer-to-peer"] == "the driver's version"


def test_a_misplaced_offload_is_shown_at_its_key():
    start = (
        '{"train_batch_size": 8, "bf16": {"enabled": true}, "steps_per_print": 9, "zero_optimization": {"stage": 2},'
    )
    config = write("ds.json", start + '\n"offload_optimizer": {\n"device": "cpu"}}')
    assert findings(config)["offload-ignored"]["line"] == 2
