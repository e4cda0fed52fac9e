"""The PyTorch-native dialects, given a program and the text of its flags."""

import json
from dataclasses import replace

import pytest

from helpers import FIXTURES, write
from preflight.core.environment import Environment
from preflight.core.machine import Machine
from preflight.dialects import dialect_of_program
from preflight.launch.job import Job
from preflight.resolve import resolve
from preflight.sources.load import load


def run_of(program, config):
    if isinstance(config, dict):
        document = replace(load(write("flags.json", json.dumps(config))), format="flags")
    else:
        document = load(FIXTURES / config)
    job = Job(document, Environment(), program=program)
    return resolve(job, dialect_of_program(program).name, Machine("none"), facts={}, keys={}, final=False)[0]


@pytest.mark.parametrize(
    ("program", "dialect"),
    [
        ("tune run lora_dpo_distributed", "torchtune"),
        ("tune run dev/grpo_full_finetune_distributed", "torchtune"),
        ("tune run eleuther_eval", None),
        ("litgpt finetune_adapter_v2", "litgpt"),
        ("litgpt/finetune/lora.py", "litgpt"),
        ("litgpt merge_lora", None),
        ("torchtitan.train", "torchtitan"),
        ("src/zeroband/train.py", "prime"),
        ("run_train.py", None),
    ],
)
def test_programs(program, dialect):
    assert getattr(dialect_of_program(program), "name", None) == dialect


def test_torchtunes_recipe_outranks_the_comments():
    assert run_of("tune run lora_finetune_distributed", "torchtune/lora-8b.yaml").parallel.sharding.value == "full"
    gpus = run_of("tune run lora_finetune_single_device", "torchtune/lora-8b.yaml").parallel.gpus
    assert (gpus.value, gpus.firm) == (1, True)


def test_overrides_of_a_config_that_was_not_read_bring_no_defaults():
    tune = run_of("tune run full_finetune_single_device", {"batch_size": "4", "optimizer": {"lr": "1e-5"}})
    assert (tune.batch.micro.value, tune.optim.lr.value, tune.parallel.gpus.value) == (4, 1e-5, 1)
    assert not any(fact.known for fact in (tune.batch.accumulation, tune.memory.checkpointing, tune.lora.rank))
    titan = run_of("torchtitan.train", {"module": "llama3", "config": "llama3_8b", "training": {"steps": "900"}})
    assert titan.schedule.steps.value == 900
    assert not any(fact.known for fact in (titan.checkpoint.enabled, titan.optim.lr, titan.batch.accumulation))


def test_litgpts_model_is_a_word_and_its_values_are_text():
    flags = {"_positional": ["microsoft/phi-2"], "devices": "2", "lora_mlp": "true", "quantize": "null"}
    run = run_of("litgpt finetune", flags)
    assert (run.model.layers.value, run.model.params.firm, run.lora.rank.value) == (32, True, 8)
    assert (run.batch.accumulation.value, run.model.quantized_bits.value) == (8, None)
    assert "down_proj" in run.lora.targets.value


@pytest.mark.parametrize(("program", "words"), [("litgpt finetune_full", []), ("litgpt finetune", ["full"])])
def test_litgpts_command_settles_the_method(program, words):
    run = run_of(program, {"_positional": [*words, "microsoft/phi-2"]})
    assert (run.lora.rank.value, run.lora.rank.firm, run.model.name.value) == (None, True, "microsoft/phi-2")
