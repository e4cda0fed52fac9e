"""Findings that must say no more than is known, and advise what applies."""

import pytest

from helpers import as_json, cli, facts, findings, severities, write

NPU = (
    "python -m verl.trainer.main_ppo actor_rollout_ref.model.path=Qwen/Qwen2.5-7B actor_rollout_ref.actor.optim.lr=1e-6"
    " trainer.n_gpus_per_node=16 trainer.nnodes=1 trainer.device=npu"
)


def test_a_run_for_npus_is_not_one_for_gpus():
    script = write("a.sh", NPU)
    assert facts(script)["hardware.device"] == "npu"
    assert "hardware.index" not in cli("show", script, "--target", "none").output
    found = findings(script, target="8xH100")
    assert "more-ranks-than-gpus" not in found
    assert found["device-missing"]["message"] == "the run is for NPUs, and the target has only the H100 80GB"


@pytest.mark.parametrize(
    ("config", "device"),
    [
        ("model: {_component_: torchtune.models.llama3.llama3_8b}\ndevice: xpu", "xpu"),
        ("model: {class_path: my.Model}\ntrainer: {max_epochs: 3, accelerator: tpu, devices: 8}", "tpu"),
    ],
)
def test_frameworks_name_such_devices_too(config, device):
    assert facts(write("a.yaml", f"{config}\noptimizer: {{lr: 0.001}}\n"), target="1xH100")["hardware.device"] == device


@pytest.mark.parametrize("target", ["none", "local", "16xAscend 910B 64GB", "node.toml"])
@pytest.mark.parametrize("device", ["npu", "xpu:0", "tpu"])
def test_a_device_that_no_probe_sees_is_not_called_missing(target, device):
    write("node.toml", "gpus = []\n")
    config = write("a.yaml", f"device: {device}\nlr: 0.001\nbatch_size: 8\nbf16: true\nbackend: nccl\n")
    answer = as_json("check", config, "--target", target)
    assert not [each for each in answer["findings"] if each["severity"] == "error"]
    assert "device-missing" in [each["rule"] for each in answer["not_checked"]]


@pytest.mark.parametrize(
    ("config", "sharding"),
    [
        ("optim: {strategy: adamw}\nuse_fsdp: true", "full"),
        ("checkpoint: {strategy: steps}\ntrainer: {strategy: ddp}", "none"),
        ("actor: {strategy: fsdp, fsdp: {enable_full_shard: false}}", "gradients"),
        ("actor: {strategy: ours, fsdp: {enable_full_shard: true}}", "full"),
        ("actor: {strategy: megatron, fsdp_config: {param_offload: true}}", None),
    ],
)
def test_not_every_strategy_is_one_of_sharding(config, sharding):
    assert facts(write("a.yaml", f"lr: 0.001\nbatch_size: 8\n{config}\n")).get("parallel.sharding") == sharding


def test_a_save_that_never_comes_is_no_loss_in_a_run_of_unknown_length():
    script = write(
        "a.sh",
        """
        #!/bin/bash
        #SBATCH --gres gpu:8 --time 0:59:00
        torchrun --nproc_per_node 8 train.py --model_name_or_path meta-llama/Llama-3.2-1B --bf16 True \\
          --per_device_train_batch_size 16 --model_max_length 512 --num_train_epochs 2 --save_steps 1000000000
        """,
    )
    finding = findings(script, target="8xH100")["first-save-after-time-limit"]
    assert (finding["severity"], "days" in finding["message"]) == ("note", False)
    assert "its length is unknown" in finding["message"]
    assert "first-save-after-time-limit" not in severities(script, "--set", "data.rows=1000", target="8xH100")
    assert severities(script, "--set", "data.rows=1e9", target="8xH100")["first-save-after-time-limit"] == "warning"


def test_standalone_is_what_to_remove():
    script = write("a.sh", "torchrun --standalone --nnodes 8 --nproc_per_node 8 train.py --lr 1e-4 --batch_size 8")
    assert findings(script)["rendezvous-on-localhost"]["help"].startswith("remove `--standalone`")


def test_no_language_model_is_offered_for_an_autoencoder():
    config = write("a.yaml", "model_name: WFVAE\nlr: 0.001\nbatch_size: 8\n")
    advice = findings(config, target="1xH100")["unknown-model"]["help"]
    assert ("Qwen" in advice, "model.transformer=false" in advice) == (False, True)
    assert "unknown-model" not in findings(config, "--set", "model.transformer=false", target="1xH100")
