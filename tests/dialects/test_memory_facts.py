"""The facts that only the memory estimate reads."""

import pytest

from helpers import edited, facts, write

TRAINER = "model_name_or_path: gpt2\nper_device_train_batch_size: 1\ndtype: bfloat16\n"
ZERO = "deepspeed: {zero_optimization: {stage: 3, offload_optimizer: {device: cpu}}}"


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("fsdp: full_shard\nbf16: false", {"parallel.engine": "fsdp1", "precision.master": False}),
        ("fsdp: full_shard\nbf16: true", {"precision.master": True, "parallel.defers_reduction": True}),
        ("fsdp: true\nfsdp_config: {version: 2}", {"parallel.engine": "fsdp2"}),
        (
            "fsdp: true\naccelerator_config: {gradient_accumulation_kwargs: {sync_each_batch: true}}",
            {"parallel.defers_reduction": False},
        ),
        (ZERO, {"parallel.engine": "deepspeed", "memory.offload": True, "memory.weight_offload": False}),
        ("torch_compile: true\noptim: adamw_hf", {"memory.compiled": True, "optim.foreach": False}),
        ("max_target_length: 64\nlora_dropout: 0.1", {"data.target_len": 64, "lora.dropout": 0.1}),
    ],
)
def test_of_the_trainer(keys, expected):
    assert expected.items() <= facts(write("a.yaml", TRAINER + keys)).items()


def test_torchtitans_pipeline_keeps_its_weights_gathered():
    text = '[model]\nflavor = "8B"\n[parallelism]\npipeline_parallel_degree = 2\n'
    text += '[compile]\nenable = true\ncomponents = ["loss"]'
    expected = {"parallel.sharding": "gradients", "parallel.defers_reduction": True}
    expected |= {"memory.compiled": False, "memory.compiled_loss": True}
    assert expected.items() <= facts(write("a.toml", text)).items()


def test_litgpts_double_quantisation():
    assert facts(edited("litgpt/qlora-2b.yaml", ("bnb.nf4", "bnb.nf4-dq")))["precision.nested_scales"] is True
