"""The tensor arithmetic against peaks that scripts/trace_memory.py traced through transformers' own models."""

import json
from pathlib import Path

import pytest

from helpers import estimate, write
from preflight.core.units import MIB

TRACES = json.loads(Path(__file__).with_name("traces.json").read_text())["traces"]
MIXTURES = ("mixtral", "qwen3-moe")
OPTIMIZERS = {"fused": "adamw_torch_fused", "foreach": "adamw_torch", "loop": "adamw_hf", "adafactor": "adafactor"}


def estimated(case):
    config = {
        "model_name_or_path": case["model"],
        "dtype": case["weights"],
        "bf16": case["autocast"],
        "use_cpu": True,
        "attn_implementation": case["attention"],
        "per_device_train_batch_size": case["rows"],
        "gradient_accumulation_steps": case["accumulation"],
        "max_length": case["length"],
        "packing": True,
        "loss_type": "nll",
        "gradient_checkpointing": case["checkpointing"],
        "optim": OPTIMIZERS[case["optimizer"]],
    }
    if case["lora"]:
        config |= {"use_peft": True, "lora_target_modules": case["lora"], "lora_dropout": case["lora_dropout"]}
    return estimate(write("a.json", json.dumps(config)), "--set", f"attention.dropout={case['dropout']}", target="none")


@pytest.mark.parametrize("name", TRACES)
def test_the_peak_is_the_traced_one(name):
    result, mib = estimated(TRACES[name]), TRACES[name]["mib"]
    assert result["allocated_bytes"] / MIB == pytest.approx(mib, rel=0.035 if name in MIXTURES else 0.012)
    assert result["low_bytes"] <= mib * MIB <= result["high_bytes"]
    assert sum(result["parts"].values()) == result["device_bytes"]
