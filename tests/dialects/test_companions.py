import json

import pytest
from jobs import UNKNOWN, document, run_of, values

from helpers import facts, findings, shown, write

TRAINER = "model_name_or_path: Qwen/Qwen2.5-7B\nper_device_train_batch_size: 2\nlearning_rate: 2.0e-5\n"
HOME_GROWN = "lr: 1.0e-4\nmax_steps: 1000\n"
FSDP = "distributed_type: FSDP\nfsdp_config: "
DEEPSPEED = "distributed_type: DEEPSPEED\ndeepspeed_config: "
ZERO3 = {
    "train_batch_size": "auto",
    "gradient_accumulation_steps": "auto",
    "bf16": {"enabled": "auto"},
    "fp16": {"enabled": "auto"},
    "zero_optimization": {"stage": 3, "offload_param": {"device": "cpu"}},
}


def launched(config, accelerate="", flags="", **job):
    launcher = document(flags, write("accelerate.yaml", accelerate) if accelerate else None)
    return run_of(document(file=write("run.yaml", config)), launcher="accelerate", accelerate=launcher, **job)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (ZERO3, {"parallel.sharding": "full", "memory.offload": True, "batch.accumulation": UNKNOWN}),
        ({"zero_optimization": {"stage": 2, "offload_param": {"device": "cpu"}}}, {"memory.offload": False}),
        ({"zero_optimization": {"stage": 2, "offload_optimizer": {"device": "none"}}}, {"memory.offload": False}),
        ({"zero_optimization": {"stage": 2, "cpu_offload": True}}, {"memory.offload": True}),
        ({"zero_optimization": {"stage": "auto"}}, {"parallel.sharding": UNKNOWN}),
        ({"zero_optimization": True}, {"parallel.sharding": "optimizer"}),
        ({"train_micro_batch_size_per_gpu": 3, "train_batch_size": 24}, {"batch.micro": 3, "batch.total": 24}),
        (
            {"train_batch_size": 8, "fp16": {"enabled": True}, "optimizer": {"type": "Adam", "params": {"lr": 3e-5}}},
            {"optim.lr": 3e-5, "optim.name": "adamw", "precision.weights": "fp16", "parallel.sharding": "none"},
        ),
    ],
)
def test_deepspeed_alone(settings, expected):
    assert shown(write("ds.json", json.dumps(settings)))["dialect"] == "deepspeed"
    read = facts("ds.json")
    assert {name: read.get(name, UNKNOWN) for name in expected} == expected
    assert findings("ds.json", "--ignore", "offload-ignored") == {}


def test_accelerate_alone():
    text = DEEPSPEED + "{gradient_accumulation_steps: 4}\nnum_processes: 16\nnum_machines: 2"
    assert shown(write("a.yaml", text))["dialect"] == "accelerate"
    read = facts("a.yaml")
    assert (read["parallel.processes"], read["batch.accumulation"], read["parallel.sharding"]) == (8, 4, "gradients")
    assert "error" not in {finding["severity"] for finding in findings("a.yaml", target="1xH100").values()}


@pytest.mark.parametrize(
    "config",
    [
        TRAINER + "deepspeed: ds.json",
        HOME_GROWN + "ds_config: ds.json",
        HOME_GROWN + "deepspeed: true\ndeepspeed_config: ds.json",
        HOME_GROWN + "engine: {deepspeed: {enabled: true, config: ds.json}}",
    ],
)
def test_a_linked_file_keeps_its_place(config):
    write("ds.json", json.dumps(ZERO3))
    sharding = shown(write("a.yaml", config))["facts"]["parallel.sharding"]
    assert (sharding["value"], sharding["file"]) == ("full", "ds.json")


@pytest.mark.parametrize(
    ("config", "offload"),
    [
        (TRAINER + "deepspeed: absent.json", UNKNOWN),
        (TRAINER + "deepspeed: $DS_CONFIG", UNKNOWN),
        (HOME_GROWN + "deepspeed_config: hjson.json", UNKNOWN),
        (HOME_GROWN + "use_deepspeed: false\ndeepspeed_config: ds.json", UNKNOWN),
        (HOME_GROWN + "ds_config: dataset.json", UNKNOWN),
        (TRAINER + "deepspeed: null", False),
    ],
)
def test_settings_that_were_not_read_or_do_not_apply(config, offload):
    write("ds.json", json.dumps(ZERO3))
    write("hjson.json", '{"zero_optimization": {"stage": 3}, "name": no quotes\n}')
    write("dataset.json", '{"split": "train"}')
    read = facts(write("a.yaml", config))
    assert (read.get("parallel.sharding", UNKNOWN), read.get("memory.offload", UNKNOWN)) == (UNKNOWN, offload)
    assert findings("a.yaml") == {}


def test_a_value_that_the_two_files_dispute_is_only_assumed():
    write("ds.json", '{"train_micro_batch_size_per_gpu": 4, "gradient_accumulation_steps": 8}')
    read = shown(write("a.yaml", TRAINER + "deepspeed: ds.json"))["facts"]
    assert (read["batch.micro"]["value"], read["batch.micro"]["origin"]) == (2, "assumed")
    assert read["batch.accumulation"]["value"] == 8


def test_a_trainers_config_that_holds_deepspeeds_sections_is_a_whole_run():
    text = (
        HOME_GROWN
        + "num_layers: 2\nhidden_size: 64\nzero_optimization: {stage: 1}\nfp16: {enabled: true, type: bfloat16}"
    )
    assert shown(write("a.yaml", text))["dialect"] == "generic"
    read = facts("a.yaml")
    assert (read["parallel.sharding"], read["precision.master"]) == ("optimizer", True)


@pytest.mark.parametrize(
    ("accelerate", "flags", "expected"),
    [
        (
            "distributed_type: MULTI_GPU\nmixed_precision: fp16",
            "",
            {"parallel.sharding": "none", "precision.compute": "fp16"},
        ),
        ("distributed_type: NO\nmixed_precision: 'no'", "", {"parallel.sharding": "none", "precision.compute": "fp32"}),
        (FSDP + "{fsdp_sharding_strategy: 2}", "", {"parallel.sharding": "gradients", "memory.offload": False}),
        (FSDP + "{fsdp_version: 2, fsdp_reshard_after_forward: true}", "", {"parallel.sharding": "full"}),
        (FSDP + "{fsdp_offload_params: true}", "--fsdp_offload_params false", {"memory.offload": False}),
        (FSDP + "{fsdp_activation_checkpointing: true}", "", {"memory.checkpointing": True}),
        (FSDP + "{}\nparallelism_config: {parallelism_config_cp_size: 2}", "", {"parallel.model_split": 2}),
        (FSDP + "{}", "--use_deepspeed --zero_stage 1", {"parallel.sharding": "optimizer"}),
        (DEEPSPEED + "{zero_stage: 2}", "--zero_stage 3", {"parallel.sharding": "full"}),
        (
            DEEPSPEED + "{offload_optimizer_device: cpu}",
            "--mixed_precision bf16",
            {"memory.offload": True, "precision.master": True},
        ),
        (DEEPSPEED + "{deepspeed_config_file: ds.conf}", "", {"parallel.sharding": "full", "memory.offload": True}),
        (
            DEEPSPEED + "{deepspeed_config_file: absent.json}",
            "",
            {"parallel.sharding": UNKNOWN, "memory.offload": UNKNOWN},
        ),
        ("distributed_type: MEGATRON_LM", "", {"parallel.sharding": UNKNOWN, "memory.offload": UNKNOWN}),
    ],
)
def test_accelerate_beside_a_trainer(accelerate, flags, expected):
    write("ds.conf", json.dumps(ZERO3))
    assert values(launched(TRAINER, accelerate, flags), expected) == expected


def test_the_trainers_own_choices_outrank_accelerates():
    config = TRAINER + "bf16: true\ndeepspeed: {zero_optimization: {stage: 1}}"
    run = launched(config, DEEPSPEED + "{zero_stage: 3}\nmixed_precision: fp16")
    assert (run.precision.compute.value, run.parallel.sharding.value) == ("bf16", "optimizer")


def test_accelerates_accumulation_outranks_a_plain_scripts():
    run = launched(HOME_GROWN + "gradient_accumulation_steps: 2", DEEPSPEED + "{gradient_accumulation_steps: 4}")
    assert run.batch.accumulation.value == 4


@pytest.mark.parametrize(
    ("flags", "sharding"), [("", UNKNOWN), ("--use_fsdp", UNKNOWN), ("--use_deepspeed --zero_stage 3", "full")]
)
def test_an_unread_launcher_leaves_no_defaults(flags, sharding):
    run = launched(TRAINER, flags=flags, unread_launcher=True)
    assert (run.parallel.sharding.get(UNKNOWN), run.memory.offload.known) == (sharding, False)


HJSON = "{{\n  zero_optimization: {{\n    stage: 3\n    offload_optimizer: {{\n      device: {}\n    }}\n  }}\n}}"


def test_deepspeeds_settings_in_hjson():
    name = write("ds.json", HJSON.format("cpu"))
    assert (facts(name)["parallel.sharding"], facts(name)["memory.offload"]) == ("full", True)
    assert "error" not in {finding["severity"] for finding in findings(name).values()}
    assert findings(write("a.yaml", TRAINER + "deepspeed: ds.json"))["loader-refuses-file"]["severity"] == "error"


@pytest.mark.parametrize("value", ["cpu,", "cpu }", "cpu # why", "True"])
def test_a_bare_string_that_hjson_would_misread_is_a_syntax_error(value):
    assert findings(write("ds.json", HJSON.format(value)))["syntax-error"]["line"] == 5
