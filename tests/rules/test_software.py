from dataclasses import replace

import pytest

from helpers import findings, severities, write
from preflight import Fact
from preflight.core.machine import Gpu, Packages
from preflight.engine.api import entries
from preflight.engine.judge import judge
from preflight.engine.registry import expand
from preflight.engine.result import Report
from preflight.engine.settings import Settings
from preflight.engine.workspace import Options, Workspace

HF = "model_name_or_path: Qwen/Qwen2.5-0.5B\nper_device_train_batch_size: 1\n"
FACTORY = f"{HF}stage: sft\ndo_train: true\nfinetuning_type: full\n"
AXOLOTL = "base_model: Qwen/Qwen2.5-0.5B\nmicro_batch_size: 1\nsequence_len: 512\n"
OWN = "lr: 0.0001\nbatch_size: 8\nepochs: 3\n"
LIGHTNING = "model: {class_path: a.B}\ntrainer:\n  max_epochs: 3\n"
FLASH = "attn_implementation: flash_attention_2"
MAC = "Apple M4 Max"


def machine(gpu, packages, driver=None, more=""):
    card = f'{{ name = "{gpu}"' + (f', driver = "{driver}"' if driver else "") + " }" if gpu else ""
    versions = ", ".join(f'{name} = "{version}"' for name, version in packages.items())
    return write("m.toml", f"gpus = [{card}]\npackages = {{ {versions} }}\n{more}")


def judged(config, gpu="A100", *, driver=None, more="", **packages):
    return severities(write("a.yaml", config), "--select", "software", target=machine(gpu, packages, driver, more))


@pytest.mark.parametrize(
    ("config", "gpu", "severity"),
    [
        (HF + FLASH, "T4", "error"),
        (HF + FLASH, "RTX 3060", None),
        (HF + FLASH, "MI250", None),
        (HF + "attn_implementation: flash_attention_4", "A100", "error"),
        (HF + "attn_implementation: kernels-community/flash-attn2", "T4", "error"),
        (OWN + FLASH, "T4", "error"),
        (OWN + "flash_attention: true", "T4", "warning"),
        (FACTORY + "flash_attn: fa2", "T4", "warning"),
        (FACTORY + "flash_attn: auto", "T4", None),
        (HF + "tf32: true", "V100", "error"),
        (HF + "tf32: true", "MI300X", "error"),
        (HF + "tf32: false", "V100", None),
        (AXOLOTL + "tf32: auto", "V100", None),
        (OWN + "tf32: true", "V100", None),
        (OWN + "compile: true", "P100", "error"),
        (OWN + "compile: true", "V100", None),
        (OWN + "eval: {compile: true}", "P100", None),
        (HF + "torch_compile: true\ntorch_compile_backend: aot_eager", "P100", None),
        (HF + "use_liger_kernel: true", "GTX 1080 Ti", "error"),
        (OWN + "precision: fp8", "A100", "warning"),
        (OWN + "precision: fp8", "L4", None),
    ],
)
def test_options_by_card(config, gpu, severity):
    assert judged(config, gpu).get("gpu-too-old-for-option") == severity


def test_torchtitan_float8():
    config = '[job]\ndump_folder = "o"\n[training]\nsteps = 9\n'
    config += '[model]\nname = "llama3"\nflavor = "8B"\nconverters = ["float8"]\n'
    assert severities(write("a.toml", config), target="8xA100")["gpu-too-old-for-option"] == "error"
    assert "gpu-too-old-for-option" not in findings(
        write("a.toml", config + "[float8]\nemulate = true"), target="8xA100"
    )


def test_the_first_flash_attention_runs_on_turing():
    assert judged(AXOLOTL + "flash_attention: true", "T4", flash_attn="1.0.9") == {}


@pytest.mark.parametrize(
    ("config", "packages", "severity"),
    [
        (HF + "bf16: true", {}, "warning"),
        (HF + "bf16: true", {"transformers": "4.49.0", "torch": "2.6.0"}, "warning"),
        (HF + "bf16: true", {"transformers": "4.34.1"}, "error"),
        (OWN + "precision: bf16", {"torch": "2.0.1"}, "error"),
        (AXOLOTL + "bf16: auto", {}, None),
        (HF, {}, None),
    ],
)
def test_bf16_before_ampere(config, packages, severity):
    assert judged(config, "V100", **packages).get("bf16-not-native") == severity


@pytest.mark.parametrize(
    ("torch", "gpu", "driver", "expected"),
    [
        ("2.9.0+cu128", "A100", "535.104", {}),
        ("2.11.0+cu130", "A100", "570.124", {"driver-too-old": "error"}),
        ("2.11.0", "A100", "570.124", {"driver-too-old": "warning"}),
        ("2.6.0a0+ecf3bae40a", "B200", "470.1", {}),
        ("1.13.1+cu117", "RTX 4090", None, {}),
        ("1.13.1+cu117", "H100", None, {"wheel-lacks-kernels": "error"}),
        ("1.9.0+cu102", "RTX 3090", None, {"wheel-lacks-kernels": "error"}),
        ("2.7.1+cu126", "B200", None, {"wheel-lacks-kernels": "error"}),
        ("2.7.1+cu128", "P100", None, {"wheel-lacks-kernels": "warning"}),
        ("2.8.0+cu128", "P100", None, {"wheel-lacks-kernels": "error"}),
        ("2.10.0+cu128", "V100", None, {}),
        ("2.13.0+cu126", "P100", None, {}),
        ("2.9.0+cu128", "MI300X", None, {"wheel-for-other-hardware": "error"}),
        ("2.9.0+rocm6.4", "MI300X", None, {}),
        ("2.9.0+rocm6.4", "A100", None, {"wheel-for-other-hardware": "error"}),
        ("2.9.0+rocm6.4", "RX 9070 16GB", None, {}),
    ],
)
def test_wheels(torch, gpu, driver, expected):
    assert judged(OWN + "device: cuda", gpu, driver=driver, torch=torch) == expected


def test_a_cpu_wheel():
    assert judged(OWN, torch="2.9.0+cpu") == {"wheel-for-other-hardware": "warning"}
    assert judged(OWN, torch="2.9.0", more='os = "windows"') == {"wheel-for-other-hardware": "warning"}
    assert judged(OWN + "device: cpu", torch="2.9.0+cpu") == {}


@pytest.mark.parametrize(
    ("config", "gpu", "packages", "expected"),
    [
        (HF + FLASH, MAC, {}, {"option-needs-cuda": "error"}),
        (HF + "load_in_4bit: true", MAC, {"bitsandbytes": "0.42.0"}, {"option-needs-cuda": "error"}),
        (HF + "load_in_4bit: true", MAC, {}, {"option-needs-cuda": "warning"}),
        (HF + "load_in_4bit: true", MAC, {"bitsandbytes": "0.50.2"}, {}),
        (HF + "optim: adamw_8bit", None, {"bitsandbytes": "0.50.2"}, {}),
        (HF + "optim: adamw_torch_fused", MAC, {"torch": "2.3.1"}, {"option-needs-cuda": "error"}),
        (HF + "optim: adamw_torch_fused", MAC, {"torch": "2.9.1"}, {}),
        (HF + "fp16: true", MAC, {"torch": "2.4.1"}, {"precision-not-on-device": "error"}),
        (HF + "bf16: true", MAC, {"torch": "2.6.0"}, {}),
        (HF + "bf16: true", None, {"transformers": "4.57.1"}, {"precision-not-on-device": "error"}),
        (HF + "bf16: true\nuse_cpu: true", None, {"transformers": "4.57.1"}, {}),
        (LIGHTNING + "  precision: 64-true", MAC, {}, {"precision-not-on-device": "error"}),
        (LIGHTNING + "  strategy: ddp", MAC, {}, {"distributed-backend-unavailable": "error"}),
        (LIGHTNING + "  strategy: ddp\n  accelerator: cpu", MAC, {}, {}),
        (OWN + "backend: nccl", MAC, {}, {}),
    ],
)
def test_without_cuda(config, gpu, packages, expected):
    assert judged(config, gpu, **packages) == expected


def test_bf16_needs_macos_14():
    assert judged(HF + "bf16: true", MAC, more='os_version = "13.6"') == {"precision-not-on-device": "error"}
    assert judged(HF + "bf16: true", MAC, more='os_version = "14.0"') == {}


@pytest.mark.parametrize(("gpu", "more"), [(MAC, ""), (None, ""), ("RTX 4090", 'os = "windows"')])
def test_nccl_elsewhere(gpu, more):
    path = write("a.sh", "torchrun --nproc_per_node 1 train.py --lr 1e-4 --epochs 3 --dist-backend nccl")
    assert severities(path, target=machine(gpu, {}, more=more))["distributed-backend-unavailable"] == "error"


@pytest.mark.parametrize(
    ("config", "packages", "severity"),
    [
        (HF + FLASH, {"flash_attn": "", "kernels": ""}, "error"),
        (HF + FLASH, {"flash_attn": ""}, "warning"),
        (HF + FLASH, {"flash_attn": "", "transformers": "4.49.0"}, "error"),
        (HF + FLASH, {"flash_attn": "", "kernels": "0.19.3"}, None),
        (HF + FLASH, {}, None),
        (FACTORY + "flash_attn: fa2", {"flash_attn": "", "kernels": ""}, "warning"),
        (FACTORY + "quantization_bit: 4", {"bitsandbytes": ""}, "error"),
        (FACTORY + "quantization_bit: 4\nquantization_method: hqq", {"bitsandbytes": ""}, None),
        (HF + "optim: adamw_torch_8bit", {"bitsandbytes": ""}, None),
        (HF + "report_to: [tensorboard, wandb]", {"wandb": ""}, "error"),
        (HF + "report_to: tensorboard", {"tensorboard": "", "tensorboardX": "2.6"}, None),
        (AXOLOTL + "plugins: [axolotl.integrations.liger.LigerPlugin]", {"liger_kernel": ""}, "error"),
        (AXOLOTL + "liger_rope: true", {"liger_kernel": ""}, None),
        (HF + "report_to: all", {"wandb": ""}, None),
        (LIGHTNING + "  logger: [{class_path: lightning.pytorch.loggers.WandbLogger}]", {"wandb": ""}, "error"),
        (LIGHTNING + "  strategy: deepspeed_stage_2", {"deepspeed": ""}, "error"),
        (AXOLOTL + "adapter: lora\nlora_r: 8", {"peft": ""}, "error"),
    ],
)
def test_missing_packages(config, packages, severity):
    assert judged(config, **packages).get("package-missing") == severity


@pytest.mark.parametrize(
    ("config", "packages", "severity"),
    [
        (OWN, {"torch": "2.2.2", "numpy": "2.0.0"}, "warning"),
        (OWN, {"torch": "2.3.0", "numpy": "2.0.0"}, None),
        (OWN, {"transformers": "4.37.2", "accelerate": "1.2.1"}, None),
        (FACTORY, {"transformers": "4.52.1", "accelerate": "1.2.1"}, "error"),
        (FACTORY, {"transformers": "4.51.3", "accelerate": "1.2.1"}, None),
        (FACTORY, {"transformers": "4.52.1", "torch": "2.5.1"}, None),
        (FACTORY + "resume_from_checkpoint: true", {"transformers": "4.52.1", "torch": "2.5.1"}, None),
        (FACTORY + "resume_from_checkpoint: true", {"transformers": "4.46.3", "torch": "2.6.0"}, "warning"),
        (FACTORY + "resume_from_checkpoint: true", {"transformers": "4.47.0", "torch": "2.6.0"}, None),
        (OWN, {"torch": "2.4.0", "torchvision": "0.20.1"}, "warning"),
        (OWN, {"torch": "2.4.0+cu121", "torchvision": "0.19.0+cu118"}, "warning"),
        (OWN, {"torch": "2.4.0+cu121", "torchvision": "0.19.0", "torchaudio": "2.4.0+cu121"}, None),
        (OWN, {"torch": "1.13.1", "torchvision": "0.14.1", "torchaudio": "0.13.1"}, None),
        (OWN, {"torch": "2.13.0", "torchaudio": "2.11.0"}, None),
    ],
)
def test_conflicts(config, packages, severity):
    assert judged(config, **packages).get("package-versions-conflict") == severity


@pytest.mark.parametrize(
    ("card", "device", "expected"),
    [(Gpu(MAC, "apple"), "mps", {}), (Gpu("A100", capability=(8, 0)), "cuda", {"package-missing": "warning"})],
)
def test_a_host_that_only_checks_gives_no_error(card, device, expected):
    path = write("a.yaml", HF + "optim: adamw_8bit")
    ((entry,),) = entries([path], Workspace(Options(target=card.name)), [])
    host = entry.machine.copy()
    host.final = False
    host.packages = Packages(
        {name: Fact("2.9.1", "measured") for name in ("torch", "accelerate")},
        complete=True,
        doubt="it is not the job's",
    )
    report = Report()
    judge([replace(entry, machine=host, settings=Settings(select=frozenset(expand("software", entry.rules))))], report)
    assert entry.run.hardware.device.value == device
    assert {finding.rule: finding.severity for finding in report.findings} == expected


@pytest.mark.parametrize(
    ("config", "advice"),
    [
        (HF + "bf16: true", "set `attn_implementation` to eager"),
        (FACTORY + "bf16: true", "set `flash_attn` to disabled"),
        (AXOLOTL + "bf16: true\nsdp_attention: true", "set `eager_attention` to true in place of `sdp_attention`"),
    ],
)
def test_each_framework_is_told_its_own_key_for_eager_attention(config, advice):
    path = write("a.yaml", config.replace("size: 1", "size: 4"))
    assert findings(path, target="H100")["cudnn-attention-padded-bf16"]["help"].endswith(advice)
