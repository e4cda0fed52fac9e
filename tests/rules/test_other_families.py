import os

import pytest

from helpers import FIXTURES, findings, severities, write

POD = FIXTURES / "machines/h100-pod.toml"
HF = "model_name_or_path: Qwen/Qwen2.5-0.5B\nlearning_rate: 2.0e-5\nattn_implementation: eager\n"


@pytest.mark.parametrize(
    ("keys", "fires"),
    [
        ("global_batch_size: 4194304\nseq_len: 2048", True),
        ("batch_size: 65536\nblock_size: 1024", True),
        ("micro_batch_size: 8192\nseq_len: 1024", True),
        ("total_batch_size: 524288\nseq_len: 1024", True),
        ("total_batch_size: 524288\nbatch_size: 16\nseq_len: 1024", False),  # tokens by design, after nanoGPT
        ("total_batch_size: 524288\nbatch_type: tokens\nseq_len: 1024", False),
        ("global_batch_size: 15360\nseq_len: 4096", False),  # DeepSeek-V3
        ("global_batch_size: 65536\nseq_len: 128", False),  # BERT with LAMB
        ("batch_size: 65536\nbatch_type: tokens\nseq_len: 1024", False),
    ],
)
def test_batch_in_tokens(keys, fires):
    assert ("batch-in-tokens" in findings(write("a.yaml", f"lr: 1.0e-4\n{keys}"))) is fires


def test_the_advised_batch_divides_among_the_gpus():
    assert "to 480," in findings(FIXTURES / "prime/150m.toml", target="3xH100")["batch-in-tokens"]["help"]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("max_steps: 1000\nsave_steps: 999", {}),
        ("max_steps: 1000\nsave_steps: 1000", {"first-save-too-late": "warning"}),
        ("max_steps: 1000\nsave_steps: 1000000\nsave_strategy: epoch", {}),
        ("save_strategy: epoch\nnum_train_epochs: 1", {"first-save-too-late": "note"}),
        ("save_strategy: epoch\nnum_train_epochs: 3", {}),
        ("max_steps: 400", {"first-save-too-late": "warning"}),
        ("max_steps: 10", {"first-save-too-late": "note"}),
        ("save_strategy: 'no'", {"no-checkpoints": "note"}),
    ],
)
def test_saving(keys, expected):
    assert severities(write("a.yaml", HF + keys)) == expected


@pytest.mark.parametrize(
    ("keys", "fires"),
    [
        ("output_dir: out", True),
        ("output_dir: /database", True),
        ("output_dir: /data/../tmp", True),
        ("output_dir: ../../data/out", False),
        ("output_dir: s3://bucket/out", False),
        ("output_dir: $SCRATCH/out", False),
        ("output_dir: out\npush_to_hub: true", False),
    ],
)
def test_ephemeral_storage(keys, fires):
    assert ("checkpoint-storage-ephemeral" in findings(write("a.yaml", HF + keys), target=POD)) is fires


@pytest.mark.skipif(not os.path.ismount("/dev/shm"), reason="needs a tmpfs")
def test_on_this_host_a_link_is_followed_to_its_mount():
    os.symlink("/dev/shm", "out")
    finding = findings(write("a.yaml", HF + "output_dir: out/run"), target="local")["checkpoint-storage-ephemeral"]
    assert "/dev/shm/run" in finding["message"]


@pytest.mark.parametrize(
    ("model", "version", "fires"),
    [
        ("google/t5-v1_1-base", "5.27.1", True),
        ("google/mt5-small", "5.27.1", True),
        ("google/flan-t5-small", "4.57.6", False),
        ("google-t5/t5-small", "5.27.1", False),
    ],
)
def test_t5_resize(model, version, fires):
    config = write("a.yaml", f"model: {model}\nlr: 1.0e-4\nresize_token_embeddings: true")
    assert ("t5-resize-embeddings" in findings(config, "--set", f"packages.transformers={version}")) is fires


def test_missing_hardware_is_an_error_only_on_a_declared_machine():
    config, hidden = FIXTURES / "prime/150m-fixed.toml", write("a.env", "CUDA_VISIBLE_DEVICES=all")
    assert severities(config, target=write("m.toml", "gpus = []")) == {"device-missing": "error"}
    assert "CUDA_VISIBLE_DEVICES" in findings(config, hidden, target="4xH100")["device-missing"]["message"]
    assert "error" not in severities(config, hidden, target="local").values()


def test_a_gpu_number_that_the_machine_lacks():
    config = write("a.toml", 'device = "cuda:2"\nlr = 1e-3')
    assert "no GPU numbered 2" in findings(config, target="2xH100")["device-missing"]["message"]
    assert not findings(config, target="4xH100")


def test_a_first_save_after_the_last_epoch():
    config = write("a.yaml", "lr: 1.0e-3\nepochs: 10\nsave_every_epochs: 10")
    assert findings(config)["first-save-too-late"]["help"] == "set `save_every_epochs` to 1"
