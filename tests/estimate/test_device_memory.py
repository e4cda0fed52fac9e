import pytest

from helpers import BILLION, cli, estimate, write
from preflight.core.units import GIB, MIB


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


LORA = "use_peft: true; lora_target_modules: all-linear; gradient_checkpointing: true"


# Peaks of live tensors, traced through transformers' own Llama with fake tensors.
@pytest.mark.parametrize(
    ("size", "length", "keys", "mib"),
    [
        ("3.2-1B", 2048, "", 13506),
        ("3.2-1B", 8192, "", 32810),
        ("3.2-1B", 256, "optim: adamw_torch", 11786),
        ("3.1-8B", 2048, "optim: adamw_torch; use_cpu: true", 63270),
        ("3.1-8B", 8192, "", 108444),
        ("3.1-8B", 2048, LORA, 19348),
        ("3.1-8B", 8192, LORA, 30001),
    ],
)
def test_against_traces(size, length, keys, mib):
    result = estimate(llama(size, length, keys), target="1xH200")
    assert result["allocated_bytes"] / MIB == pytest.approx(mib, rel=0.01)
    assert result["low_bytes"] <= mib * MIB <= result["high_bytes"]
    assert sum(result["parts"].values()) == result["device_bytes"]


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


def test_a_remedy_is_in_the_users_key_and_fits():
    text = BILLION.replace("8192", "32768")
    remedy = estimate(write("a.toml", text), target="1xH100")["remedies"][0]
    assert remedy["change"] == "set `data.max_tokens` to 8192"
    after = estimate(write("a.toml", BILLION), target="1xH100")
    assert (after["verdict"], after["device_bytes"]) == ("fits", remedy["device_bytes"])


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
    assert estimate(llama("3.1-8B", 128, "optim: paged_adamw_8bit"), target="A100 40GB")["verdict"] == "tight"


@pytest.mark.parametrize(("index", "verdict"), [(0, "oom"), (1, "fits")])
def test_the_gpu_that_the_config_names_is_the_one_that_counts(index, verdict):
    machine = write("m.toml", 'gpus = [{ name = "H100", used = "74 GiB" }, { name = "H100" }]')
    assert estimate(write("a.toml", f'{BILLION}device = "cuda:{index}"'), target=machine)["verdict"] == verdict
