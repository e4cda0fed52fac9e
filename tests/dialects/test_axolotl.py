import pytest
from jobs import UNKNOWN, document, run_of

from helpers import FIXTURES, estimate, facts, findings, severities, shown, write

HEAD = "base_model: meta-llama/Llama-3.1-8B\ndatasets: [{path: chats.jsonl}]\nlearning_rate: 2e-5\n"
QLORA = FIXTURES / "hf/axolotl-qlora.yml"


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("", {"batch.micro": 1, "data.seq_len": 512, "lora.rank": None, "checkpoint.keep": 4, "optim.lr": 2e-5}),
        ("", {"checkpoint.interval_epochs": 1, "precision.weights": "bf16", "data.pad_multiple": 64}),
        ("adapter:\nlora_r: 8\ndeepspeed:\nfsdp:\nfsdp_config:", {"lora.rank": None, "parallel.sharding": "none"}),
        ("adapter: lora\nlora_r: 8\nlora_target_linear: true", {"lora.rank": 8, "lora.targets": ["all-linear"]}),
        ("adapter: llama-adapter", {"model.frozen": UNKNOWN}),
        ("unfrozen_parameters: [lm_head]", {"model.frozen": UNKNOWN}),
        ("load_in_8bit: true\nload_in_4bit: false", {"model.quantized_bits": 8}),
        ("micro_batch_size: 2\nbatch_size: 16", {"batch.accumulation": 8}),
        ("bf16: auto\nfp16: true", {"precision.compute": "fp16"}),
        ("bf16: false", {"precision.compute": "fp32", "precision.weights": "fp32"}),
        ("max_steps: 1000", {"schedule.warmup_steps": 30}),
        ("max_steps: 9000", {"schedule.warmup_steps": 100}),
        ("max_steps: 1000\nwarmup_ratio: 0", {"schedule.warmup_steps": 0}),
        ("max_steps: 1000\nsaves_per_epoch: 4", {"checkpoint.interval": 250}),
        ("save_steps: 50\nsave_strategy: 'no'", {"checkpoint.interval": 50, "checkpoint.enabled": True}),
        ("save_strategy: 'no'", {"checkpoint.enabled": False}),
        ("gradient_checkpointing: offload", {"memory.checkpointing": True, "memory.activation_offload": True}),
        ("plugins: [axolotl.integrations.cut_cross_entropy.CutCrossEntropyPlugin]", {"memory.chunked_loss": True}),
        ("flash_attention: true", {"attention.backend": "flash"}),
        ("pad_to_sequence_len: true", {"data.varying": False, "data.padded": True}),
        ("rl: dpo\npad_to_sequence_len: true", {"batch.paired": True, "data.varying": True}),
        ("rl: orpo", {"batch.paired": True, "memory.reference_model": False}),
        ("rl: grpo\ntrl: {beta: 0.01}", {"batch.paired": False, "memory.reference_model": True}),
        ("reinit_weights: true", {"model.pretrained": False}),
        ("fsdp_config: {offload_params: true}", {"parallel.sharding": "full", "memory.offload": True}),
        ("fsdp: [full_shard]\nfsdp_config: {fsdp_activation_checkpointing: true}", {"memory.checkpointing": True}),
        ("fsdp_version: 2\nfsdp_config: {reshard_after_forward: false}", {"parallel.sharding": "gradients"}),
        ("tensor_parallel_size: 2\ncontext_parallel_size: 2", {"parallel.model_split": 4, "parallel.tensor": 2}),
        ("dp_replicate_size: 2\ndp_shard_size: 4", {"parallel.shard_group": 4}),
        ("deepspeed: absent.json", {"parallel.sharding": UNKNOWN, "memory.offload": UNKNOWN}),
    ],
)
def test_keys(keys, expected):
    read = facts(write("a.yml", HEAD + keys))
    assert {name: read.get(name, UNKNOWN) for name in expected} == expected


def test_qlora_fits_where_a_full_fine_tune_cannot():
    assert shown(QLORA)["dialect"] == "axolotl"
    assert findings(QLORA) == {}
    assert estimate(QLORA, target="1xA100 80GB")["verdict"] == "fits"
    assert severities(write("a.yml", HEAD), target="RTX 4090")["out-of-memory"] == "error"


def test_overrides():
    run = run_of(document("--learning-rate 1e-4 --sample-packing False", QLORA), program="axolotl train")
    assert (run.optim.lr.value, run.optim.lr.key, run.data.varying.value) == (1e-4, "--learning-rate", True)


def test_alpaca_lora_shares_two_keys_and_no_defaults():
    config = write("a.yml", "base_model: huggyllama/llama-7b\nmicro_batch_size: 4\nlearning_rate: 3e-4")
    assert shown(config)["dialect"] == "generic"
