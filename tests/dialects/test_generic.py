import json

import pytest
import tomli
import yaml

from helpers import BILLION, cli, facts, findings, severities, write

UNKNOWN = object()
SHAPE = "model: {n_layer: 12, n_head: 12, n_embd: 768, vocab_size: 50304, block_size: 1024}"


@pytest.mark.parametrize(
    ("keys", "name", "value"),
    [
        ("optimizer: {args: {LR: 1e-4}}", "optim.lr", 1e-4),
        ("train: {learningRate: 1e-4, min_lr: 1e-5, lr_decay: 0.1}", "optim.lr", 1e-4),
        ("encoder: {lr: 1e-4}\nhead: {lr: 1e-3}", "optim.lr", UNKNOWN),
        ("base_lr: 1e-4", "optim.lr", UNKNOWN),
        ("vars: {n: 512}\nseq_len: ${vars.n}", "data.seq_len", 512),
        ("seq_len: ${oc.env:N}", "data.seq_len", UNKNOWN),
        ("filter_conf: {max_length: 40960}", "data.seq_len", UNKNOWN),
        ("batch_size: 64", "batch.micro", UNKNOWN),
        ("batch_size: 32\neval: {batch_size: 64}", "batch.size", 32),
        ("batch_size_per_gpu: 32", "batch.micro", 32),
        ("batch_size_per_gpu: 38400\nbatch_size_type: frame", "batch.micro", UNKNOWN),
        ("data: {max_tokens: 8192, max_len: 512}", "batch.token_budget", 8192),
        ("train: {max_tokens: 3000000000, seq_len: 512}", "batch.token_budget", UNKNOWN),
        ("generation: {max_tokens: 8192}\nseq_len: 512", "batch.token_budget", UNKNOWN),
        ("task: {env_runner: {max_steps: 300}}", "schedule.steps", UNKNOWN),
        ("model: {length: 128}", "data.seq_len", 128),
        ("audio: {length: 128}", "data.seq_len", UNKNOWN),
        ("batch_size_training: 4", "batch.size", 4),
        ("actor: {micro_batch_size_per_device_for_update: 4}", "batch.micro", 4),
        ("max_duration: 4800ba", "schedule.steps", 4800),
        ("max_duration: 2ep", "schedule.steps", UNKNOWN),
        ("max_steps: 900\nsave_every: 100", "checkpoint.interval", 100),
        ("epochs: 90\nsave_every: 100", "checkpoint.interval", UNKNOWN),
        ("max_steps: 1000\nwarmup: 0.01", "schedule.warmup_steps", 10),
        ("epochs: 90\nwarmup: 5", "schedule.warmup_steps", UNKNOWN),
        ("output_dir: a\nsave_dir: b", "checkpoint.dir", "b"),
        ("num_layers: 2\nhidden_size: 512", "model.params", UNKNOWN),
        ("precision: bf16", "precision.weights", "fp32"),
        ("precision: bf16-true", "precision.weights", "bf16"),
        ("fp16: {enabled: true}", "precision.compute", "fp16"),
        ("seq_len: 512", "data.varying", False),
        ("max_len: 512", "data.varying", UNKNOWN),
        ("group_by_length: true", "data.varying", True),
        ("model: {use_checkpoint: true}", "memory.checkpointing", True),
        ("checkpointing: true", "memory.checkpointing", UNKNOWN),
        ("warmup_steps: 100", "optim.name", "adamw"),
        ("use_mup: true", "optim.name", UNKNOWN),
        (f"{SHAPE}\nload_in_memory: true\ntokenizer: {{pretrained_name: gpt2}}", "model.pretrained", False),
        (f"{SHAPE}\nload_from: old/run", "model.pretrained", UNKNOWN),
        (SHAPE, "attention.backend", "sdpa"),
        ("judge: {model: meta-llama/Llama-3.1-70B}", "model.name", UNKNOWN),
        ("model: {pretrained: facebook/bart-large}", "model.name", "facebook/bart-large"),
        ("train: {perceptual_loss: {model: dinov2}}", "model.name", UNKNOWN),
        ("model_path: out/llama-7b.pt", "model.name", UNKNOWN),
        ("device_train_batch_size: 512\ndevice_train_microbatch_size: auto", "batch.micro", UNKNOWN),
        ("diffusion: {num_steps: 1000}", "schedule.steps", UNKNOWN),
        ("n_steps: 128\ntotal_timesteps: 1000000", "schedule.steps", UNKNOWN),
        ("checkpoint: {interval_steps: 500, path: /data/run}", "checkpoint.dir", "/data/run"),
        ("checkpoint: {interval_steps: 500, enabled: false}", "checkpoint.enabled", False),
        ("training: {save_strategy: epoch, save_steps: 9}", "checkpoint.interval", None),
        ("amp: bf16", "precision.compute", "bf16"),
        ("padding: true", "data.padded", True),
        ("training_args: {per_device_train_batch_size: 8}", "data.padded", True),
        ("", "memory.checkpointing", False),
        ("recompute_layers: 3", "memory.checkpointing", UNKNOWN),
        ("method: lora", "lora.rank", 16),
        ("lora_alpha: 8", "lora.rank", UNKNOWN),
        ("lora: {enabled: false, r: 8}", "lora.rank", None),
        ("model: {backbone: google/flan-t5-base}", "model.pretrained", True),
    ],
)
def test_keys(keys, name, value):
    config = write("a.yaml", f"{keys}\nglobal_batch_size: 64\ngrad_accum_steps: 1")
    assert facts(config).get(name, UNKNOWN) == value


@pytest.mark.parametrize(
    "text",
    [
        "services: {web: {image: nginx}}",
        "jobs: {test: {steps: [{run: make}]}}",
        "model: llama\nbatch_size: 8\nmax_tokens: 512\ndevice: cuda",
        "{architectures: [X], hidden_size: 64, num_hidden_layers: 2, num_attention_heads: 2, torch_dtype: float16}",
        "- lr: 1\n- epochs: 2",
        "",
    ],
)
def test_other_files_are_no_training_configs(text):
    result = cli("check", write("a.yaml", text))
    assert result.exit_code == 2
    assert "does not look like a training config" in result.stderr


def test_the_three_formats_give_the_same_findings():
    text = BILLION.replace("3e-5", "3e-3")
    data = tomli.loads(text)
    files = write("a.toml", text), write("a.yaml", yaml.safe_dump(data)), write("a.json", json.dumps(data))
    messages = [[finding["message"] for finding in findings(file, target="1xH100").values()] for file in files]
    assert messages[0]
    assert messages[0] == messages[1] == messages[2]


@pytest.mark.parametrize(
    "text",
    [
        f"{SHAPE}\nbatch_size: 512\nminibatch_size: 16",
        f"{SHAPE}\nmicro_batch_size: 512\nauto_scale_batch_size: true",
        "model_name: google/gemma-2-9b\nhook_name: blocks.20\noptimizer: adam",
        "model_name: meta-llama/Llama-3.1-70B\nds_config: offload.json",
    ],
)
def test_what_may_well_fit_gets_no_error(text):
    assert "error" not in severities(write("a.yaml", f"{text}\nlr: 1.0e-4"), target="RTX 4090").values()


@pytest.mark.parametrize(("key", "name"), [("hf_checkpoint", "Qwen/Qwen3-4B"), ("llm_model", None)])
def test_a_frozen_part_of_a_larger_model_is_not_the_model(key, name):
    assert facts(write("a.yaml", f"{key}: Qwen/Qwen3-4B\nlr: 0.001\nbatch_size: 8")).get("model.name") == name
