from pathlib import Path

import pytest

from helpers import as_json, cli, findings, severities, write

TRAIN = "train.py --lr 1e-4 --batch_size 32 --epochs 10"
ALLOC = "PYTORCH_CUDA_ALLOC_CONF"


def script(exports, command=f"python {TRAIN}", *, head="", target="none", **packages):
    path = write("train.sh", f"#!/bin/bash\n{head}\nexport {exports}\n{command}\n")
    versions = [f"--set=packages.{name}={version}" for name, version in packages.items()]
    return severities(path, "--select", "environment", *versions, target=target)


@pytest.mark.parametrize(
    ("text", "torch", "severity"),
    [
        ("", None, None),
        (" max_split_size_mb : 128MB ,", None, None),
        ("garbage_collection_threshold:0.6,roundup_power2_divisions:[256:1,512:0,>:8]", None, None),
        ("max_split_size_mb:20", None, None),
        ("max_split_size_mb:20", "2.9.1", "error"),
        ("max_split_size_mb:20", "2.10.0", None),
        ("max_split_size_mb:16", None, "error"),
        ("large_segment_size_mb:12,max_split_size_mb:16", "2.11.0", None),
        ("large_segment_size_mb:64,max_split_size_mb:32", "2.11.0", "error"),
        ("max_split_size_mb:<value>", None, "error"),
        ("max_split_size_mb:512;expandable_segments:True", None, "error"),
        ("max_split_size_mb:512 garbage_collection_threshold:0.6", None, "error"),
        ("garbage_collection_threshold:0,6", None, "error"),
        ("garbage_collection_threshold:1", None, "error"),
        ("roundup_power2_divisions:3", None, "error"),
        ("expandable_segments:true", None, "error"),
        ("expandable_segments", None, "error"),
        ("expandable_segment:True", None, "error"),
        ('"expandable_segments:True"', None, "error"),
        ("expandable_segments:True", "2.0.1", "error"),
        ("per_process_memory_fraction:0.5", "2.9.1", "error"),
        ("per_process_memory_fraction:0.5", None, None),
        ("invented_later:1", "2.13.0", "error"),
        ("invented_later:1", "2.20.0", "warning"),
        ("invented_later:1", None, "warning"),
    ],
)
def test_allocator_settings(text, torch, severity):
    assert (
        script(f"{ALLOC}='{text}'", **({"torch": torch} if torch else {})).get("allocator-setting-refused") == severity
    )


def test_only_the_allocator_variable_that_is_read_is_parsed():
    bad = "PYTORCH_ALLOC_CONF=expandable_segments=True"
    assert script(bad, torch="2.11.0") == {"allocator-setting-refused": "error"}
    assert script(bad) == {"allocator-setting-refused": "warning"}
    assert script(bad, torch="2.8.0") == {"allocator-setting-ignored": "warning"}
    assert script(f"{ALLOC}=backend:native PYTORCH_ALLOC_CONF=backend:native") == {}
    assert script(f"{ALLOC}=backend:native PYTORCH_ALLOC_CONF=expandable_segments:True") == {
        "allocator-setting-ignored": "warning"
    }
    assert script(f"{ALLOC}=nonsense", target="M4 Max 64GB") == {}


@pytest.mark.parametrize(
    "text", ["0 1", "0-3", "0;1", "all", "[0,1]", "cuda:0", "0,0", '"0,1"', "0\N{FULLWIDTH COMMA}1"]
)
def test_malformed_devices(text):
    assert script(f"CUDA_VISIBLE_DEVICES='{text}'") == {"visible-devices-malformed": "warning"}


@pytest.mark.parametrize("text", ["", "-1", "0", "0, 1", "3,1,", "GPU-8a7f", "MIG-41b3", "$(pick)"])
def test_well_formed_devices(text):
    assert script(f'CUDA_VISIBLE_DEVICES="{text}"') == {}


@pytest.mark.parametrize(
    ("text", "severity"), [("1,0", None), ("-1", None), ("0,1,2,3", "note"), ("1,2", "warning"), ("", "warning")]
)
def test_absent_devices(text, severity):
    assert script(f"CUDA_VISIBLE_DEVICES={text}", target="2xA100").get("visible-device-absent") == severity


def test_hiding_the_gpus_may_be_meant():
    assert script("CUDA_VISIBLE_DEVICES=", f"python {TRAIN} --device cpu", target="2xA100") == {}
    assert script("CUDA_VISIBLE_DEVICES=", "python tokenize.py", target="2xA100") == {}


@pytest.mark.parametrize(
    ("gpus", "text", "severity"), [(4, "0,1,2,3", None), (2, "0,1", "note"), (2, "2,3", "warning")]
)
def test_devices_under_slurm(gpus, text, severity):
    found = script(f"CUDA_VISIBLE_DEVICES={text}", head=f"#SBATCH --gres=gpu:{gpus}\n#SBATCH --nodes=1")
    assert found.get("visible-devices-beyond-allocation") == severity


@pytest.mark.parametrize(
    ("nodes", "network", "severity"),
    [(2, "100 Gbit/s", "warning"), (2, "10 Gbit/s", None), (2, "", "note"), (1, "100 Gbit/s", None)],
)
def test_infiniband_off(nodes, network, severity):
    target = write("m.toml", f'network = "{network}"' if network else "")
    found = script("NCCL_IB_DISABLE=1", f"torchrun --nnodes {nodes} --nproc_per_node 4 {TRAIN}", target=target)
    assert found.get("nccl-transport-disabled") == severity


@pytest.mark.parametrize(("target", "fires"), [("4xA100", True), ("4xRTX 4090", False), ("4xH100 PCIe", False)])
def test_peer_to_peer_off(target, fires):
    assert bool(script("NCCL_P2P_DISABLE=1", f"torchrun --nproc_per_node 4 {TRAIN}", target=target)) is fires


def test_the_loopback_serves_one_node():
    assert script("NCCL_SOCKET_IFNAME=lo", f"torchrun --nproc_per_node 4 {TRAIN}") == {}
    assert script("NCCL_SOCKET_IFNAME=^lo,docker0", f"torchrun --nnodes 2 --nproc_per_node 4 {TRAIN}") == {}


@pytest.mark.parametrize(
    ("launcher", "driver", "fires"),
    [("torchrun", "535.104", True), ("torchrun", "570.124", False), ("accelerate launch", "535.104", False)],
)
def test_rtx_40(launcher, driver, fires):
    target = write("m.toml", f'gpus = [{{ name = "RTX 4090", count = 2, driver = "{driver}" }}]')
    command = f"{launcher} run.py --model_name_or_path gpt2 --per_device_train_batch_size 2"
    assert ("rtx-40-peer-to-peer" in script("A=1", command, target=target)) is fires


@pytest.mark.parametrize(
    "name", ["CUDA_VISIABLE_DEVICES", "cuda_visible_devices", "NCCL_DISABLE_P2P", "TORCH_CUDA_ALLOC_CONF", f"{ALLOC}IG"]
)
def test_misspelt(name):
    assert script(f"{name}=1") == {"variable-misspelt": "warning"}


@pytest.mark.parametrize(
    "name",
    ["PYTORCH_NPU_ALLOC_CONF", "HCCL_SOCKET_IFNAME", "NCCL_IBEXT_DISABLE", "MUSA_VISIBLE_DEVICES", "NUMBA_NUM_THREADS"],
)
def test_other_real_names(name):
    assert script(f"{name}=1") == {}


def test_a_misspelt_variable_is_renamed_and_its_value_is_in_no_message():
    path = write("a.env", "WANDB_APIKEY=hunter2\n")
    assert "hunter2" not in str(as_json("check", path, "--target", "none")["findings"][0]["message"])
    cli("check", path, "--target", "none", "--fix", "--unsafe-fixes")
    assert Path(path).read_text() == "WANDB_API_KEY=hunter2\n"


def test_debug_switches():
    assert script("CUDA_LAUNCH_BLOCKING=0 NCCL_DEBUG=INFO TORCH_DISTRIBUTED_DEBUG=info") == {}
    assert script("CUDA_LAUNCH_BLOCKING=1", "pytest tests") == {}
    assert "debug-switch-left-on" in findings(write("a.env", "CUDA_LAUNCH_BLOCKING=1"))
    assert script("A=1", f"python {TRAIN} --detect_anomaly") == {"debug-switch-left-on": "warning"}


def test_nccl_switches_are_numbers():
    assert script("NCCL_P2P_DISABLE=true") == {"variable-value-invalid": "warning"}
    assert script("NCCL_P2P_DISABLE=false") == {}


@pytest.mark.parametrize(("threads", "severity"), [(4, None), (8, "note"), (16, "warning")])
def test_threads(threads, severity):
    found = script(
        f"OMP_NUM_THREADS={threads}", f"torchrun --nproc_per_node 4 {TRAIN}", target=write("m.toml", "cpus = 16")
    )
    assert found.get("threads-exceed-cpus") == severity
