"""Models of images and sound are known for what they are, and get no figure that is meant for tokens."""

import json

import pytest

from helpers import as_json, cli, estimate, facts, findings, severities, write
from preflight.catalog import read_table
from preflight.catalog.models import find_model, find_other


def config(name, more="", rate="1.0e-5"):
    head = f"model_name_or_path: {name}\nlearning_rate: {rate}\nper_device_train_batch_size: 1\nmax_length: 225\n"
    return write("a.yaml", head + more)


@pytest.mark.parametrize(
    ("name", "found"),
    [
        ("openai/whisper-tiny", ("speech", 37_760_640)),
        ("openai/whisper-large-v3", ("speech", 1_543_490_560)),
        ("openai/whisper-large-v3-turbo", ("speech", None)),
        ("distil-whisper/large-32-2", ("speech", None)),
        ("facebook/wav2vec2-xls-r-300m", ("speech", None)),
        ("resnet18", ("vision", 11_689_512)),
        ("microsoft/resnet-50", ("vision", 25_557_032)),
        ("vit_base_patch16_224", ("vision", 86_567_656)),
        ("google/vit-base-patch16-224", ("vision", 86_567_656)),
        ("ViT-B-32", ("vision", None)),  # with or without CLIP's text tower
        ("openai/clip-vit-base-patch32", ("image-text", 151_280_000)),
        ("flux-dev", ("diffusion", None)),
        ("black-forest-labs/FLUX.1-dev", ("diffusion", None)),
        ("Wan-AI/Wan2.1-T2V-14B", ("diffusion", None)),
        ("stabilityai/stable-diffusion-xl-base-1.0", ("diffusion", None)),
        ("VietAI/vit5-base", None),
        ("SZTAKI-HLT/hubert-base-cc", None),
        ("someone/flux-7b", None),
        ("out/clip-vit-large-patch14-vicuna-7b", None),
        ("stabilityai/stablelm-2-1_6b", None),
    ],
)
def test_names(name, found):
    assert find_other(name) == found


def test_every_size_has_a_source_and_no_language_model_is_taken_for_another():
    assert all(bool(row["params"]) == bool(row["source"]) for row in read_table("other_models.csv"))
    assert not [row["hub_id"] for row in read_table("models.csv") if find_other(row["hub_id"])]


@pytest.mark.parametrize("name", ["openai/whisper-medium", "Wan-AI/Wan2.1-T2V-14B"])
def test_no_rule_for_tokens_speaks_and_memory_is_not_passed(name):
    file = config(name, rate="2.0e-3")
    answer = as_json("check", file, "--target", "T4")
    assert (answer["findings"], answer["notices"]) == ([], [])
    assert {each["rule"]: each["needs"] for each in answer["not_checked"]}[
        "memory-tight"
    ] == "a transformer over tokens"
    assert estimate(file, target="T4")["device_bytes"] is None
    assert f"`{name}` is taken to be a" in cli("estimate", file, "--target", "T4").stdout


def test_a_diffusion_model_is_not_held_to_a_detectors_batch():
    file = write("a.yaml", "model_name: flux-dev\nlr: 1.0e-5\nbatch_size: 1\nimg_size: 512\n")
    given = (file, "--set", "batch.micro=1")
    assert "batch-too-small-for-gpus" not in findings(*given, target="8xH100")
    assert "batch-too-small-for-gpus" in findings(*given, "--set", "model.transformer=false", target="8xH100")


@pytest.mark.parametrize(
    "own",
    [
        {"model_type": "vit", "patch_size": 16},
        {"model_type": "whisper", "num_mel_bins": 80, "vocab_size": 51865},
        {"model_type": "wav2vec2", "conv_dim": [512], "vocab_size": 32},
        {"model_type": "clip", "text_config": {"vocab_size": 49408}},
    ],
)
def test_a_width_and_a_depth_do_not_make_a_language_model(own):
    write("m/config.json", json.dumps({"hidden_size": 768, "num_hidden_layers": 12, "num_attention_heads": 12} | own))
    found = facts(config("m"))
    assert (found["model.transformer"], "model.layers" in found, "model.params" in found) == (False, False, False)


@pytest.mark.parametrize("given", ["model.params=7e9", "model.base=Qwen/Qwen2.5-7B", "model.transformer=true"])
def test_the_user_has_the_last_word(given):
    assert estimate(config("lab/sana-7b"), "--set", given, target="1xH100")["device_bytes"] > 14e9


def test_a_vision_language_model_has_its_language_models_shape_and_no_promise():
    assert find_model("Qwen/Qwen2.5-VL-7B-Instruct").shape == find_model("Qwen/Qwen2.5-7B").shape
    assert find_model("llava-hf/llava-1.5-7b-hf").params == 6_738_939_904
    run = estimate(config("Qwen/Qwen2.5-VL-3B-Instruct", "use_peft: true\n"), target="1xH100")
    assert (run["verdict"], run["left_out"]) == ("unknown", "the vision tower and its activations")


@pytest.mark.parametrize("key", ["freeze_language_model", "train_mm_proj_only"])
def test_training_the_tower_alone_is_no_error(key):
    more = f"stage: sft\ndo_train: true\nfinetuning_type: full\ntemplate: qwen2_vl\nbf16: true\n{key}: true\n"
    assert "out-of-memory" not in severities(config("Qwen/Qwen2.5-VL-7B-Instruct", more), target="A100 40GB")
