import pytest

from helpers import facts, severities, shown, write

HEAD = "model_name_or_path: Qwen/Qwen2.5-7B\nlearning_rate: 2e-5\n"
UNKNOWN = object()


@pytest.mark.parametrize(
    ("keys", "name", "value"),
    [
        ("", "optim.lr", 2e-5),
        ("", "lora.rank", None),
        ("", "parallel.sharding", UNKNOWN),
        ("", "checkpoint.interval", 500),
        ("max_seq_length: 2048", "data.seq_len", 2048),
        ("max_length: null", "data.seq_len", UNKNOWN),
        ("num_generations: 8\nmax_completion_length: 1024", "data.seq_len", 1536),
        ("max_steps: -1", "schedule.steps", UNKNOWN),
        ("max_steps: 1000\nwarmup_steps: 0.1", "schedule.warmup_steps", 100),
        ("max_steps: 1000\nwarmup_ratio: 0.03", "schedule.warmup_steps", 30),
        ("max_steps: 1000\nsave_steps: 0.25", "checkpoint.interval", 250),
        ("save_strategy: no", "checkpoint.enabled", False),
        ("save_strategy: epoch\nsave_steps: 9", "checkpoint.interval", None),
        ("use_peft: true", "lora.rank", 16),
        ("use_peft: false\nlora_r: 8", "lora.rank", None),
        ("load_in_4bit: true", "model.quantized_bits", 4),
        ("optim: adamw_bnb_8bit", "model.quantized_bits", None),
        ("optim: paged_adamw_8bit", "optim.name", "adamw-8bit"),
        ("optim: paged_adamw_32bit", "optim.name", "adamw"),
        ("optim: galore_adamw", "optim.name", "other"),
        ("attn_implementation: kernels-community/vllm-flash-attn3", "attention.backend", "flash"),
        ("attn_implementation: sdpa.", "attention.backend", UNKNOWN),
        ("dtype: bfloat16\nbf16: false", "precision.compute", "bf16"),
        ("fp16: true", "precision.compute", "fp16"),
        ("from_scratch: true", "model.pretrained", False),
        ("num_train_epochs: -1", "schedule.epochs", 0),
        ("use_gradient_checkpointing: unsloth", "memory.checkpointing", True),
        ("attn_implementation: flash_attention_2\ntorch_dtype: auto", "precision.compute", "bf16"),
        ("peft_type: PROMPT_TUNING", "model.frozen", UNKNOWN),
        ("packing: true", "data.varying", False),
        ("per_device_train_batch_size: 1", "data.padded", False),
        ("per_device_train_batch_size: 1\nbeta: 0.1", "data.padded", True),
        ("per_device_train_batch_size: ${BS}", "batch.micro", UNKNOWN),
        ("fsdp: shard_grad_op auto_wrap", "parallel.sharding", "gradients"),
        ("deepspeed: {zero_optimization: {stage: 3}}", "parallel.sharding", "full"),
        ("deepspeed: ds.json", "memory.offload", UNKNOWN),
    ],
)
def test_keys(keys, name, value):
    assert facts(write("a.yaml", HEAD + keys)).get(name, UNKNOWN) == value


def test_a_default_that_scripts_and_versions_change_is_only_assumed():
    read = shown(write("a.yaml", HEAD + "packing: true"))["facts"]
    assert {read[name]["origin"] for name in ("batch.micro", "memory.checkpointing", "precision.compute")} == {
        "assumed"
    }


@pytest.mark.parametrize(
    ("trl", "loss", "chunked"),
    [("1.5.0", "", False), ("1.9.0", "", True), ("1.9.0", "loss_type: nll", False), ("1.20.0", "loss_type: nll", True)],
)
def test_the_loss_by_trl_version(trl, loss, chunked):
    config = write("a.yaml", f"{HEAD}packing: true\n{loss}")
    assert facts(config, "--set", f"packages.trl={trl}")["memory.chunked_loss"] is chunked


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("a.yaml", "stage: sft\ntemplate: qwen"),  # LLaMA-Factory, where LoRA is the default
        ("a.yaml", "lora_r: 8"),
        ("qlora.yaml", ""),
        ("a.yaml", "deepspeed: offload.json"),
        ("a.yaml", "spectrum_config_path: layers.yaml"),
        ("a.yaml", "optim: lomo"),
        ("a.yaml", "pre_seq_len: 128"),
        ("a.yaml", "use_peft: true\npacking: true\nper_device_train_batch_size: 4096\nauto_find_batch_size: true"),
    ],
)
def test_what_may_not_be_a_plain_full_fine_tune_gets_no_error(name, keys):
    assert severities(write("plain.yaml", HEAD), target="RTX 4090")["out-of-memory"] == "error"
    assert "error" not in severities(write(name, HEAD + keys), target="RTX 4090").values()
