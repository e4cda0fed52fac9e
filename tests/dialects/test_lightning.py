import json

import pytest

from helpers import facts, severities, shown, write
from preflight.core.tree import merged
from preflight.dialects.lightning import layout
from preflight.sources.load import load

PROJECT = """
model:
  class_path: birds.Classifier
  init_args: {lr: 3e-4, max_epochs: 5000}
data:
  class_path: birds.Photos
  init_args: {batch_size: 32, val_batch_size: 256}
"""


def config(trainer, rest=PROJECT):
    return write("fit.yaml", f"trainer: {{{trainer}}}\n{rest}")


def saver(arguments):
    return f"{{class_path: lightning.pytorch.callbacks.ModelCheckpoint, init_args: {{{arguments}}}}}"


def test_the_trainer_and_the_users_own_keys():
    run = shown(config("max_epochs: 10, max_steps: -1, devices: 4, num_nodes: 2, accumulate_grad_batches: 2"))
    names = ("optim.lr", "schedule.epochs", "parallel.gpus", "batch.total")
    assert (run["dialect"], [run["facts"][name]["value"] for name in names]) == ("lightning", [3e-4, 10, 8, 512])
    assert "schedule.steps" not in run["facts"]


def test_a_schedules_length_is_not_the_runs():
    assert "schedule.epochs" not in facts(config("max_steps: 1000"))


def test_defaults_are_only_assumed_since_the_script_may_replace_them():
    found = shown(config("max_epochs: 3"))["facts"]
    names = ("precision.compute", "batch.accumulation", "parallel.sharding", "checkpoint.enabled")
    assert {found[name]["origin"] for name in names} == {"assumed"}


@pytest.mark.parametrize(
    ("precision", "expected"),
    [
        ("16", ["fp16", "fp32"]),
        ("bf16", ["bf16", "fp32"]),
        ("bf16-mixed", ["bf16", "fp32"]),
        ("bf16-true", ["bf16", "bf16"]),
        ("32-true", ["fp32", "fp32"]),
        ("64-true", [None, None]),
        ("transformer-engine", [None, None]),
    ],
)
def test_precision(precision, expected):
    file = config(f"precision: {precision}")
    assert [facts(file).get(f"precision.{name}") for name in ("compute", "weights")] == expected
    assert severities(file) == {}


@pytest.mark.parametrize(("devices", "gpus"), [("2", 2), ("[3]", 1), ("'0,2,5'", 3), ("-1", 8), ("auto", 8)])
def test_devices(devices, gpus):
    assert facts(config(f"accelerator: gpu, devices: {devices}"), target="8xH100")["parallel.gpus"] == gpus


def test_the_gpu_accelerator_is_mps_on_a_mac():
    assert facts(config("accelerator: gpu"), target="M4 Max 64GB")["hardware.device"] == "mps"


@pytest.mark.parametrize(
    ("strategy", "expected"),
    [
        ("ddp_find_unused_parameters_true", ["none", False]),
        ("deepspeed", ["gradients", False]),
        ("deepspeed_stage_3_offload", ["full", True]),
        ("fsdp", ["full", False]),
        ("{class_path: FSDPStrategy, init_args: {sharding_strategy: SHARD_GRAD_OP}}", ["gradients", False]),
        ("{class_path: a.DeepSpeedStrategy, init_args: {stage: 1, offload_optimizer: true}}", ["optimizer", True]),
        ("{class_path: a.DeepSpeedStrategy, init_args: {config: ds.json}}", [None, None]),
        ("{class_path: ours.Special}", [None, None]),
    ],
)
def test_strategy(strategy, expected):
    found = facts(config(f"strategy: {strategy}"))
    assert [found.get("parallel.sharding"), found.get("memory.offload")] == expected


def test_checkpoint_callbacks():
    late = saver("every_n_train_steps: 5000, dirpath: out, save_top_k: -1")
    found = facts(config(f"max_steps: 2000, callbacks: [{late}]"))
    assert [found[f"checkpoint.{name}"] for name in ("interval", "dir", "keep")] == [5000, "out", None]
    assert severities("fit.yaml") == {"first-save-too-late": "warning"}


@pytest.mark.parametrize("other", ["every_n_train_steps: 100", "train_time_interval: '0:30:00'", "monitor: loss"])
def test_a_late_saver_beside_an_earlier_one_is_no_fault(other):
    callbacks = f"[{saver('every_n_train_steps: 5000')}, {saver(other)}]"
    assert severities(config(f"max_steps: 2000, callbacks: {callbacks}")) == {}


@pytest.mark.parametrize("trainer", ["enable_checkpointing: false", f"callbacks: {saver('save_top_k: 0')}"])
def test_saving_switched_off(trainer):
    assert facts(config(trainer))["checkpoint.enabled"] is False


def test_only_the_fit_section_counts():
    text = "fit:\n  trainer.max_epochs: 7\n  model: {class_path: M, lr: 0.1}\ntest:\n  trainer: {max_epochs: 1}"
    found = facts(write("all.yaml", text))
    assert (found["schedule.epochs"], found["optim.lr"]) == (7, 0.1)


def test_the_short_form_of_a_flag_outranks_the_files_init_args():
    assert facts(config("max_epochs: 3", "model: {class_path: M, init_args: {lr: 0.1}, lr: 0.2}"))["optim.lr"] == 0.2


def test_an_optimizer_and_a_section_in_a_file_of_its_own():
    write("data.yaml", "batch_size: 12")
    rest = "model: M\ndata: data.yaml\noptimizer: {class_path: torch.optim.SGD, init_args: {lr: 0.05}}"
    found = facts(config("max_epochs: 3", rest))
    assert [found[name] for name in ("optim.name", "optim.lr", "batch.size")] == ["sgd", 0.05, 12]


def test_another_kind_of_config_with_a_trainer_section_is_not_lightnings():
    rest = "model: {lr: 1.0e-4, batch_size: 8}\nexp_manager: {name: a}"
    assert shown(config("max_epochs: 3", rest))["dialect"] == "generic"


def test_a_model_and_its_data_need_no_trainer_section():
    assert shown(write("a.yaml", "model: {class_path: M}\ndata: {class_path: D}"))["dialect"] == "lightning"


def test_the_sizes_of_a_head_on_a_convolutional_model_are_no_transformers():
    file = config("max_epochs: 9", "model: {model: resnet50, layers: 3, hidden_dim: 2048, lr: 0.12}")
    assert "model.params" not in facts(file)
    assert severities(file) == {}


@pytest.mark.parametrize("form", ["token{}.", "model.layers.{}"])
def test_many_dotted_keys_are_nested_without_merging_each(form, monkeypatch):
    keys = {form.format(number): number for number in range(2000)} | {"trainer": {"a": 1}, "trainer.b.c": 2}
    merges = []
    monkeypatch.setattr(layout, "merged", lambda *pair: merges.append(pair) or merged(*pair))
    root = layout.as_parsed(load(write("vocab.json", json.dumps(keys))).root)
    assert (root.at("trainer").plain(), len(merges)) == ({"a": 1, "b": {"c": 2}}, 1)


def test_deepspeeds_own_file_gives_the_stage_and_not_the_batch():
    zero = '"zero_optimization": {"stage": 3, "offload_optimizer": {"device": "cpu"}}'
    write("ds.json", f'{{"train_micro_batch_size_per_gpu": 77, {zero}}}')
    found = facts(config("strategy: {class_path: a.DeepSpeedStrategy, init_args: {config: ds.json, stage: 1}}"))
    assert (found["parallel.sharding"], found["memory.offload"]) == ("full", True)
    assert found.get("batch.micro") != 77
