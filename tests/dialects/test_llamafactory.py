import pytest
from jobs import UNKNOWN, document, run_of

from helpers import cli, facts, severities, shown, write

HEAD = "model_name_or_path: Qwen/Qwen2.5-7B\ndo_train: true\ntemplate: qwen\ndataset: chats\ncutoff_len: 1024\n"
V1 = "model: Qwen/Qwen2.5-7B\ntrain_dataset: data/chats.yaml\ncutoff_len: 1024\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (HEAD, {"lora.rank": 8, "memory.checkpointing": True, "batch.micro": 8, "optim.lr": 5e-5}),
        (HEAD + "bf16: true", {"precision.weights": "bf16", "data.seq_len": 1024}),
        (HEAD + "finetuning_type: full\nbf16: true\nlora_rank: 8", {"lora.rank": None, "precision.weights": "fp32"}),
        (HEAD + "finetuning_type: full\npure_bf16: true", {"precision.weights": "bf16"}),
        (HEAD + "finetuning_type: freeze", {"model.frozen": UNKNOWN}),
        (HEAD + "gradient_checkpointing: false", {"memory.checkpointing": True}),
        (HEAD + "disable_gradient_checkpointing: true", {"memory.checkpointing": False}),
        (HEAD + "quantization_bit: 4\nflash_attn: fa2", {"model.quantized_bits": 4, "attention.backend": "flash"}),
        (HEAD + "flash_attn: disabled", {"attention.backend": "eager"}),
        (HEAD + "use_galore: true\ngalore_layerwise: true", {"optim.name": "other", "optim.in_backward": True}),
        (HEAD + "stage: pt", {"data.varying": False}),
        (HEAD + "stage: sft\nneat_packing: true", {"data.varying": False}),
        (
            HEAD + "stage: dpo\npacking: true",
            {"batch.paired": True, "memory.reference_model": True, "data.varying": True},
        ),
        (HEAD + "stage: dpo\npref_loss: simpo", {"batch.paired": True, "memory.reference_model": False}),
        (HEAD + "pipeline_model_parallel_size: 4", {"parallel.pipeline": 4, "parallel.sharding": UNKNOWN}),
        (V1, {"lora.rank": None, "optim.lr": 1e-4, "precision.weights": "fp32", "checkpoint.enabled": False}),
        (
            V1 + "peft_config: {name: lora, r: 16}\nquant_config: {name: bnb}",
            {"lora.rank": 16, "model.quantized_bits": 4},
        ),
        (V1 + "dist_config: {name: fsdp2}\ncp_size: 2", {"parallel.sharding": "full", "parallel.model_split": 2}),
        (V1 + "dist_config: {name: deepspeed, config_file: zero2.json}", {"parallel.sharding": "gradients"}),
        (V1 + "global_batch_size: 64\nsave_steps: 10", {"batch.total": 64, "checkpoint.interval": 10}),
    ],
)
def test_keys(text, expected):
    write("zero2.json", '{"zero_optimization": {"stage": 2}}')
    assert shown(write("a.yaml", text))["dialect"] == "llamafactory"
    read = facts("a.yaml")
    assert {name: read.get(name, UNKNOWN) for name in expected} == expected


def test_lora_is_the_default_so_only_a_full_fine_tune_is_too_large():
    assert "out-of-memory" not in severities(write("a.yaml", HEAD), target="RTX 4090")
    assert severities(write("a.yaml", HEAD + "finetuning_type: full"), target="RTX 4090")["out-of-memory"] == "error"


def test_the_flags_form():
    flags = "--stage sft --do_train True --model_name_or_path Qwen/Qwen2.5-7B --template qwen --lora_rank 64"
    run = run_of(document(flags), program="src/train.py")
    assert (run.dialect, run.lora.rank.value) == ("llamafactory", 64)


PREDICT = "model_name_or_path: m\nstage: sft\ndo_predict: true\nfinetuning_type: lora\nper_device_eval_batch_size: 1"


@pytest.mark.parametrize(
    "text",
    [
        PREDICT,
        "model_name_or_path: m\ntemplate: qwen\ninfer_backend: vllm",
        "model_name_or_path: m\nfinetuning_type: lora\nexport_dir: merged\nexport_size: 5",
        "model_name_or_path: m\nfinetuning_type: lora\ntask: mmlu_test\nn_shot: 5\nbatch_size: 4\nsave_dir: scores",
        "model: m\npeft_config: {name: lora, export_dir: merged}",
        "{peft_type: LORA, r: 8, lora_alpha: 16, base_model_name_or_path: m, target_modules: [q_proj]}",
        "{max_length: 4096, temperature: 0.6, do_sample: true, transformers_version: 4.57.6}",
        "{chats: {file_name: chats.json, formatting: sharegpt}}",
    ],
)
def test_files_that_train_nothing(text):
    assert cli("check", write("a.yaml", text)).exit_code == 2


def test_the_train_verb_may_only_predict():
    run = run_of(document(file=write("a.yaml", PREDICT)), program="llamafactory-cli train")
    assert not run.batch.micro.known
