import re
from unittest import mock

import pytest
import yaml

from helpers import BILLION, cli, edited, estimate, write
from preflight.engine.api import entries
from preflight.engine.workspace import Options, Workspace

TRAINER = {
    "model_name_or_path": "meta-llama/Llama-3.2-3B",
    "dtype": "bfloat16",
    "bf16": True,
    "per_device_train_batch_size": 12,
    "gradient_accumulation_steps": 2,
    "gradient_checkpointing": False,
    "max_length": 2048,
    "packing": True,
    "loss_type": "nll",
    "optim": "adamw_torch",
}
AXOLOTL = {"base_model": "meta-llama/Llama-3.1-8B", "micro_batch_size": 4, "sequence_len": 4096, "bf16": True}
FACTORY = {
    "model_name_or_path": "meta-llama/Llama-3.1-8B",
    "finetuning_type": "full",
    "do_train": True,
    "per_device_train_batch_size": 2,
    "disable_gradient_checkpointing": True,
    "bf16": True,
}


def estimated(config, target):
    return estimate(write("a.yaml", yaml.dump(config)), target=target)


def whole_estimate(path, target):
    ((entry,),) = entries([path], Workspace(Options(target=target)), [])
    return entry.run.estimate.value


@pytest.mark.parametrize("config", [TRAINER, AXOLOTL, FACTORY], ids=["hf", "axolotl", "llamafactory"])
@pytest.mark.parametrize("target", ["1xH100", "1xA100 40GB", "1xRTX 4080"])
def test_each_remedy_as_written_gives_the_memory_that_it_says(config, target):
    remedies = estimated(config, target)["remedies"]
    assert remedies
    for remedy in remedies:
        changes = {key: yaml.safe_load(value) for key, value in re.findall(r"`(\w+)` to ([\w.]+)", remedy["change"])}
        after = estimated(config | changes, target)
        assert after["verdict"] == "fits", remedy
        assert after["device_bytes"] == pytest.approx(remedy["device_bytes"], rel=0.02), remedy


def test_the_first_keeps_the_effective_batch_and_is_the_mildest():
    remedies = estimated(TRAINER, "1xH100")["remedies"]
    assert remedies[0]["change"] == "set `per_device_train_batch_size` to 4 and `gradient_accumulation_steps` to 6"
    assert estimated(TRAINER | {"per_device_train_batch_size": 6}, "1xH100")["verdict"] == "tight"
    kept = [remedy["same_training"] for remedy in remedies]
    assert kept == sorted(kept, reverse=True)
    assert set(kept) == {True, False}


def test_a_token_budget_is_cut_in_the_users_key():
    remedies = estimate(write("a.toml", BILLION.replace("8192", "32768")), target="1xH100")["remedies"]
    fitting = estimate(write("a.toml", BILLION), target="1xH100")["device_bytes"]
    assert {"change": "set `data.max_tokens` to 8192", "device_bytes": fitting, "same_training": False} in remedies


def test_where_the_total_is_stated_accumulation_follows_by_itself():
    config = edited("prime/150m-fixed.toml")
    remedy = whole_estimate(config, "1xRTX 3070").remedies[0]
    assert re.fullmatch(r"set `train.micro_bs` to \d+", remedy.change)
    assert remedy.same_training


def test_the_gpus_that_fit_do_and_the_smallest_is_first():
    config = write("a.yaml", yaml.dump(TRAINER | {"per_device_train_batch_size": 1}))
    names = whole_estimate(config, "1xT4").gpus_that_fit
    results = [estimate(config, target=f"1x{name}") for name in names]
    assert {result["verdict"] for result in results} == {"fits"}
    assert results[0]["capacity_bytes"] == min(result["capacity_bytes"] for result in results)
    assert "H100 80GB" in names
    assert "RTX 4090" not in names


def test_a_gpu_without_bf16_is_not_offered():
    small = TRAINER | {"model_name_or_path": "HuggingFaceTB/SmolLM2-135M", "per_device_train_batch_size": 1}
    assert "T4" not in whole_estimate(write("a.yaml", yaml.dump(small)), "none").gpus_that_fit
    assert (
        "T4"
        in whole_estimate(write("a.yaml", yaml.dump(small | {"bf16": False, "dtype": "fp32"})), "none").gpus_that_fit
    )


def test_show_does_not_look_for_remedies():
    with mock.patch("preflight.estimate.device_memory.remedies", return_value=()) as search:
        cli("show", write("a.yaml", yaml.dump(TRAINER)), "--target", "1xT4")
        search.assert_not_called()
        cli("estimate", "a.yaml", "--target", "1xT4")
        search.assert_called_once()


@pytest.mark.parametrize(("hint", "is_advised"), [({}, True), ({"use_peft": "${ADAPT}"}, False)])
def test_lora_is_not_advised_where_it_may_be_on(hint, is_advised):
    own = TRAINER | {"per_device_train_batch_size": 1}
    changes = [remedy["change"] for remedy in estimated(own | hint, "1xRTX 4080")["remedies"]]
    assert any("peft" in change for change in changes) == is_advised
