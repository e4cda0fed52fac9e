import pytest

from helpers import BILLION, as_json, cli, estimate, findings, write
from preflight.core.units import GIB


def llama(size, length, keys=""):
    text = f"""
        model_name_or_path: meta-llama/Llama-{size}
        dtype: bfloat16
        bf16: false
        per_device_train_batch_size: 1
        max_length: {length}
        packing: true
        loss_type: nll
        """
    base = {"optim": "adamw_torch_fused", "gradient_checkpointing": "false"}
    lines = [f"{key}: {value}" for key, value in base.items() if key not in keys] + keys.split("; ")
    return write("a.yaml", text + "\n        ".join(lines))


@pytest.mark.parametrize(
    ("target", "verdict"), [("1xH100", "fits"), ("RTX 5090", "tight"), ("T4", "oom"), ("none", "unknown")]
)
def test_verdicts(target, verdict):
    assert estimate(write("a.toml", BILLION.replace("eager", "sdpa")), target=target)["verdict"] == verdict


def test_what_others_hold_is_not_free():
    machine = write("m.toml", '[[gpus]]\nname = "A100 80GB"\nused = "74 GiB"')
    result = estimate(write("a.toml", BILLION), target=machine)
    assert (result["verdict"], result["capacity_bytes"]) == ("oom", 6 * GIB)


def test_sharding_that_we_were_not_shown_is_no_error():
    config = llama("3.1-8B", 512)
    assert estimate(config, target="8xA100 40GB")["verdict"] == "tight"
    assert estimate(config, "--set", "parallel.sharding=none", target="8xA100 40GB")["verdict"] == "oom"
    assert estimate(config, "--set", "parallel.sharding=full", target="8xA100 40GB")["verdict"] == "fits"


def test_a_length_that_is_only_a_cap_is_not_in_the_lower_bound():
    config = llama("3.2-1B", 131072)
    assert estimate(config, target="1xH100")["verdict"] == "oom"
    assert estimate(config, "--set", "data.varying=true", target="1xH100")["verdict"] == "tight"


def test_without_a_batch_nothing_is_said_to_fit():
    result = estimate(write("a.toml", BILLION.replace("max_tokens", "#")), target="1xH100")
    assert (result["verdict"], result["high_bytes"], result["needs"]) == ("unknown", None, "batch.micro")


def test_the_text_shows_parts_inputs_and_guesses():
    text = cli("estimate", write("a.toml", BILLION), "--target", "1xH100").stdout
    for expected in (
        "a.toml, target 1xH100: fits",
        "activations",
        "a.toml:10 data.max_tokens",
        "model.gated is unknown",
    ):
        assert expected in text


def test_state_that_can_be_paged_out_is_not_in_the_lower_bound():
    assert estimate(llama("3.1-8B", 128, "optim: adamw_bnb_8bit"), target="A100 40GB")["verdict"] == "oom"
    paged = estimate(llama("3.1-8B", 128, "optim: paged_adamw_8bit"), target="A100 40GB")
    assert (paged["verdict"], paged["parts"]["optimizer"]) == ("fits", 0)
    assert paged["device_bytes"] == paged["capacity_bytes"]  # it takes what room there is


@pytest.mark.parametrize(("index", "verdict"), [(0, "oom"), (1, "fits")])
def test_the_gpu_that_the_config_names_is_the_one_that_counts(index, verdict):
    machine = write("m.toml", 'gpus = [{ name = "H100", used = "74 GiB" }, { name = "H100" }]')
    assert estimate(write("a.toml", f'{BILLION}device = "cuda:{index}"'), target=machine)["verdict"] == verdict


def test_a_run_that_fits_once_sharded_is_not_checked_until_the_sharding_is_known():
    config = llama("3.1-8B", 512)
    report = as_json("check", config, "--target", "8xA100 40GB")
    assert "memory-tight" not in [finding["rule"] for finding in report["findings"]]
    assert {item["rule"]: item["needs"] for item in report["not_checked"]}["memory-tight"] == "parallel.sharding"
    assert "memory-tight" in findings(llama("3.1-8B", 6144), target="8xA100 40GB")  # too long even when sharded


def test_looking_for_remedies_does_not_soften_an_error():
    assert findings(llama("3.1-8B", 512), target="RTX 4090")["out-of-memory"]["severity"] == "error"


def test_expandable_segments_leave_no_holes():
    config, env = llama("3.2-1B", 4096), write("a.env", "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True")
    assert estimate(config, target="1xH100")["parts"]["allocator"] > GIB
    assert estimate(config, env, target="1xH100")["parts"]["allocator"] == 0


def test_on_a_mac_the_loaders_workers_share_the_pool():
    config = write("a.toml", BILLION)
    alone, loading = (estimate(config, "--set", f"data.workers={count}", target="M4 Max 128GB") for count in (0, 8))
    assert loading["device_bytes"] - alone["device_bytes"] == loading["parts"]["loader"] > 2 * GIB
    assert "loader" not in estimate(config, "--set", "data.workers=8", target="1xH100")["parts"]


def test_a_launcher_that_shards_may_set_the_precision_too():
    config = write(
        "a.yaml", "model_name_or_path: allenai/OLMo-2-1124-7B\nper_device_train_batch_size: 1\nmax_seq_length: 4096"
    )
    assert estimate(config, target="8xH100")["needs"] == "parallel.sharding"
    assert estimate(config, "--set", "precision.compute=fp32", target="8xH100")["needs"] is None


def test_an_optimizer_that_is_only_assumed_to_be_fused_widens_the_upper_bound():
    text = "model_name_or_path: meta-llama/Llama-2-7b-hf\ndtype: bf16\nper_device_train_batch_size: 1\nmax_length: 64\n"
    assumed, written = (
        estimate(write("a.yaml", text + more), target="none") for more in ("", "optim: adamw_torch_fused")
    )
    assert assumed["allocated_bytes"] == written["allocated_bytes"]
    assert assumed["high_bytes"] > written["high_bytes"] + 8 * GIB
