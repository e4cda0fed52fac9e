"""The model family, at the edges where it must stay quiet or be milder."""

import json

import pytest

from helpers import facts, findings, severities, write
from preflight.catalog import read_table
from preflight.catalog.architectures import architectures
from preflight.catalog.models import find_family


def sft(model, *lines):
    return write("sft.yaml", "\n".join([f"model_name_or_path: {model}", "learning_rate: 2.0e-5", *lines]))


def lora(model, targets):
    return sft(model, "use_peft: true", f"lora_target_modules: {targets}")


def wrapping(model, name, *options):
    table = ", ".join([f"transformer_layer_cls_to_wrap: {name}", *options])
    return sft(model, "fsdp: full_shard auto_wrap", f"fsdp_config: {{{table}}}")


def folder(**settings):
    write("weights/config.json", json.dumps(settings))
    return "./weights"


@pytest.mark.parametrize(
    ("name", "kind", "positions"),
    [
        ("meta-llama/Llama-2-7b-chat-hf", "llama", 4096),
        ("meta-llama/Meta-Llama-3-8B-Instruct", "llama", 8192),
        ("meta-llama/Llama-3.1-8B", "llama", 131072),
        ("gradientai/Llama-3-8B-Instruct-262k", "llama", None),
        ("microsoft/Phi-3-mini-4k-instruct", "phi3", 4096),
        ("microsoft/Phi-3-mini-128k-instruct", "phi3", None),
        ("Qwen/Qwen-1_8B-Chat", "qwen", None),
        ("Qwen/Qwen1.5-7B-Chat", "qwen2", None),
        ("Qwen/Qwen3-30B-A3B", "qwen3_moe", None),
        ("THUDM/glm-4-9b-chat", "chatglm", None),
        ("THUDM/glm-4-9b-chat-hf", "glm", None),
        ("THUDM/chatglm2-6b", "chatglm", None),
        ("baichuan-inc/Baichuan2-13B-Chat", "baichuan", None),
        ("internlm/internlm2_5-7b-chat", "internlm2", None),
        ("google/gemma-2b", "gemma", 8192),
        ("google/gemma-2-2b-it", "gemma2", 8192),
        ("gpt2", "gpt2", 1024),
    ],
)
def test_families(name, kind, positions):
    family = find_family(name)
    assert (family.type, family.positions) == (kind, positions)


@pytest.mark.parametrize("name", ["Qwen/Qwen3.8-27B", "Qwen/Qwen3.1-8B", "qwen3_8_27b", "Qwen/Qwen2.5-Omni-7B"])
def test_another_generation_is_no_known_family(name):
    assert find_family(name) is None


def test_every_family_is_a_listed_architecture():
    assert {row["type"] for row in read_table("model_families.csv")} - architectures().keys() == {"hf_olmo"}


@pytest.mark.parametrize(
    ("model", "targets", "severity"),
    [
        ("THUDM/chatglm3-6b", "[q_proj, v_proj]", "error"),
        ("/data/chatglm3-6b", "[q_proj, v_proj]", "warning"),
        ("our-lab/assistant", "[q_proj, v_proj]", None),
        ("gpt2", "[attn.c_attn]", None),
        ("gpt2", "all-linear", None),
        ("gpt2", "'.*q_proj'", None),
        ("gpt2", "[attention_layers]", None),
        ("google/gemma-3-4b-it", "[fc1]", None),
    ],
)
def test_lora_targets(model, targets, severity):
    assert severities(lora(model, targets)).get("lora-targets-not-in-model") == severity


def test_a_folder_outranks_its_name_and_its_own_code_leaves_doubt():
    rule = "lora-targets-not-in-model"
    assert severities(lora(folder(model_type="bloom"), "[q_proj]"))[rule] == "error"
    assert severities(lora(folder(model_type="bloom", auto_map={"a": "b"}), "[q_proj]"))[rule] == "warning"
    assert rule not in severities(lora(folder(model_type="qwen", visual={"a": 1}), "[out_proj]"))


def test_a_skipped_target_is_a_note_unless_it_is_misspelt():
    assert severities(lora("Qwen/Qwen2.5-7B", "[q_proj, query_key_value]"))["lora-target-skipped"] == "note"
    found = findings(lora("Qwen/Qwen2.5-7B", "[q_proj, gate_porj]"))["lora-target-skipped"]
    assert (found["severity"], "`gate_proj`" in found["message"]) == ("warning", True)


@pytest.mark.parametrize(
    ("name", "options", "severity"),
    [
        ("LLaMADecoderLayer", (), "error"),
        ("[LlamaDecoderLayer, OPTDecoderLayer]", (), "error"),
        ("[LlamaDecoderLayer, Embedding]", (), None),
        ("OurOwnBlock", (), None),
        ("OPTDecoderLayer", ("auto_wrap_policy: SIZE_BASED_WRAP",), None),
    ],
)
def test_wrap_classes(name, options, severity):
    assert severities(wrapping("meta-llama/Llama-2-7b-hf", name, *options)).get("wrap-class-not-in-model") == severity


def test_a_limit_above_learned_positions_is_a_warning_and_the_example_scripts_cut_it():
    assert severities(sft("gpt2", "max_length: 2048"))["longer-than-positions"] == "warning"
    for model, severity in (("gpt2", None), ("facebook/opt-125m", "error")):
        script = write("a.sh", f"python run_clm.py --model_name_or_path {model} --do_train --block_size 4096")
        assert severities(script).get("longer-than-positions") == severity


def test_positions_in_a_folder():
    assert facts(sft(folder(model_type="roberta", max_position_embeddings=514)))["model.positions"] == 512
    scaled = folder(model_type="llama", max_position_embeddings=4096, rope_scaling={"type": "linear", "factor": 4})
    assert "model.positions" not in facts(sft(scaled))
    assert "model.positions" not in facts(sft(folder(model_type="t5", n_positions=512)))


@pytest.mark.parametrize(("version", "severity"), [("4.57.6", "error"), ("5.27.1", None), (None, "warning")])
def test_a_backend_that_came_late(version, severity):
    stated = ("--set", f"packages.transformers={version}") if version else ()
    config = sft("google-t5/t5-base", "attn_implementation: sdpa")
    assert severities(config, *stated).get("attention-not-in-model") == severity


def test_a_backend_as_old_as_its_model_is_never_lacking():
    assert "attention-not-in-model" not in severities(sft("Qwen/Qwen3.5-9B", "attn_implementation: flash_attention_2"))


@pytest.mark.parametrize(("model", "severity"), [("Qwen/Qwen3-8B-AWQ", "error"), ("Qwen/Qwen3-8B-FP8", None)])
def test_only_integer_checkpoints_need_an_adapter(model, severity):
    config = sft(model, "finetuning_type: full", "do_train: true")
    assert severities(config).get("quantized-without-adapter") == severity


def test_four_bit_bitsandbytes_can_be_sharded():
    for bits, severity in ((4, None), (8, "error")):
        lines = ("finetuning_type: lora", f"quantization_bit: {bits}", "deepspeed: {zero_optimization: {stage: 3}}")
        assert severities(sft("Qwen/Qwen2.5-7B", *lines)).get("quantized-cannot-be-sharded") == severity


def test_heads_of_their_own_width_need_not_divide():
    config = "model: {{n_layers: 4, d_model: 1000, n_heads: 12{}}}\ntrain: {{lr: 0.0003, batch_size: 8, max_steps: 99}}"
    assert severities(write("a.yaml", config.format("")))["heads-do-not-divide"] == "warning"
    assert "heads-do-not-divide" not in severities(write("a.yaml", config.format(", head_dim: 64")))


def test_a_head_on_a_resnet_is_no_transformer():
    config = "model: {backbone: resnet50, layers: 3, hidden_dim: 512}\ntrain: {lr: 0.001, batch_size: 64, epochs: 9}"
    read = facts(write("a.yaml", config))
    assert read["model.name"] == "resnet50"
    assert not read.keys() & {"model.layers", "model.hidden", "model.params"}
