import json

import pytest

from helpers import as_json, cli, facts, severities, shown, write

LLAMA_1B = {
    "model_type": "llama",
    "hidden_act": "silu",
    "num_hidden_layers": 16,
    "hidden_size": 2048,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "intermediate_size": 8192,
    "vocab_size": 128256,
    "tie_word_embeddings": True,
}


def config(name, file="sft.yaml"):
    return write(file, f"model_name_or_path: {name}\nlearning_rate: 2.0e-5")


def test_a_local_folder_outranks_its_name():
    write("project/models/Llama-3.1-70B/config.json", json.dumps(LLAMA_1B))
    assert facts(config("models/Llama-3.1-70B", "project/configs/sft.yaml"))["model.params"] == 1_235_814_400


@pytest.mark.parametrize("name", ["someone/Llama-3.1-70B", "someone/my-70b-merge"])
def test_a_model_known_only_by_a_likeness_of_name_gives_no_error(name):
    assert shown(config(name))["facts"]["model.params"]["origin"] == "assumed"
    assert severities(config(name), target="RTX 4090") == {"memory-tight": "warning"}


def test_an_unknown_model_is_said_with_the_flag_that_settles_it():
    file = config("someone/secret")
    assert "--set model.params" in cli("check", file, "--target", "RTX 4090").stdout
    unchecked = as_json("check", file, "--target", "RTX 4090")["not_checked"]
    assert {"rule": "out-of-memory", "entry": file, "needs": "model.params"} in unchecked
    assert severities(file, "--set", "model.params=70e9", target="RTX 4090")["out-of-memory"] == "error"


def test_a_shape_in_the_config_outranks_the_named_models():
    text = "model: {name: meta-llama/Llama-2-7b-hf, n_layers: 2}\nlr: 1.0e-4"
    assert facts(write("a.yaml", text))["model.params"] < 1e9


def test_a_stated_base_outranks_the_name():
    found = shown(config("/tmp/Llama-3.1-70B"), "--set", "model.base=meta-llama/Llama-3.2-1B")["facts"]["model.params"]
    assert (found["value"], found["origin"]) == (1_235_814_400, "derived")


def cached(cache, commit="a" * 40, *, ref=True, **changes):
    repository = f"{cache}/models--lab--secret"
    write(f"{repository}/snapshots/{commit}/config.json", json.dumps(LLAMA_1B | changes))
    if ref:
        write(f"{repository}/refs/main", commit)


@pytest.fixture
def _no_cache(monkeypatch, tmp_path):
    for name in ("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_HOME", "XDG_CACHE_HOME", "TRANSFORMERS_CACHE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))


@pytest.mark.usefixtures("_no_cache")
@pytest.mark.parametrize(
    ("variables", "cache"),
    [
        ("", "home/.cache/huggingface/hub"),
        ("XDG_CACHE_HOME=x", "x/huggingface/hub"),
        ("XDG_CACHE_HOME=x\nHF_HOME=~/hf", "home/hf/hub"),
        ("HF_HOME=hf\nHUGGINGFACE_HUB_CACHE=old", "old"),
        ("HUGGINGFACE_HUB_CACHE=old\nHF_HUB_CACHE=new", "new"),
        ("TRANSFORMERS_CACHE=t", "t"),
    ],
)
def test_the_cache_is_where_the_jobs_environment_puts_it(variables, cache):
    cached(cache)
    assert facts(config("lab/secret"), "--env-file", write("job.env", variables))["model.params"] == 1_235_814_400


@pytest.mark.usefixtures("_no_cache")
def test_the_snapshot_is_that_of_main_or_else_the_only_one():
    cache = "home/.cache/huggingface/hub"
    cached(cache, "a" * 40, ref=False, num_hidden_layers=2)
    assert facts(config("lab/secret"))["model.layers"] == 2
    cached(cache, "b" * 40, ref=False)
    assert "model.layers" not in facts(config("lab/secret"))
    cached(cache, "c" * 40, num_hidden_layers=3)
    assert facts(config("lab/secret"))["model.layers"] == 3


def test_an_adapter_stands_for_its_base():
    write("out/adapter_config.json", json.dumps({"base_model_name_or_path": "unsloth/Qwen3-8B-bnb-4bit"}))
    found = facts(config("out"))
    assert [found[f"model.{name}"] for name in ("name", "base", "quantized_bits")] == ["out", "Qwen/Qwen3-8B", 4]


@pytest.mark.parametrize(
    ("scheme", "bits"),
    [
        ({"quant_method": "gptq", "bits": 3}, 3),
        ({"load_in_4bit": True, "load_in_8bit": False}, 4),
        ({"quant_method": "fp8"}, 8),
        ({"config_groups": {"group_0": {"weights": {"num_bits": 4}}}}, 4),
        ({"quant_method": "mxfp4"}, None),
    ],
)
def test_a_quantised_multimodal_folder(scheme, bits):
    write("m/config.json", json.dumps({"model_type": "llava", "text_config": LLAMA_1B, "quantization_config": scheme}))
    found = facts(config("m"))
    assert (found["model.type"], found["model.layers"], found.get("model.quantized_bits")) == ("llama", 16, bits)


def test_a_count_from_layers_that_differ_is_only_assumed():
    write("m/config.json", json.dumps(LLAMA_1B | {"n_routed_experts": 64, "first_k_dense_replace": 3}))
    assert shown(config("m"))["facts"]["model.params"]["origin"] == "assumed"
    assert "out-of-memory" not in severities(config("m"), target="RTX 4090")


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("config.json", "{"),
        ("config.json", "[1]"),
        ("config.json", '{"text_config": 3, "hidden_size": {}, "quantization_config": {"bits": []}}'),
        ("adapter_config.json", '{"base_model_name_or_path": "m"}'),
    ],
)
def test_a_folder_that_makes_no_sense_leaves_the_model_unknown(file, text):
    write(f"m/{file}", text)
    assert "model.params" not in facts(config("m"))


def test_an_ownerless_classic_is_a_pretrained_model():
    assert facts(write("a.yaml", "model_name: bert-large-uncased\nlr: 2.0e-5\nbatch_size: 8"))["model.pretrained"]
    assert shown(config("gpt2"))["facts"]["model.params"]["origin"] == "derived"


def test_every_command_says_an_unknown_model_and_none_warns():
    file = config("someone/secret")
    for verb in ("check", "show", "estimate"):
        said = cli(verb, file, "--target", "none").stdout
        assert "`someone/secret`" in said
        assert "--set model.params=" in said
    assert severities(file, target="RTX 4090") == {"unknown-model": "note"}
    assert severities(file) == {}


@pytest.mark.parametrize("target", ["none", "RTX 4090"])
@pytest.mark.parametrize(
    "command",
    ["check", "show", "estimate", "check --format concise", "estimate --format json"],
)
def test_an_unknown_model_is_said_once(command, target):
    said = cli(*command.split(), config("someone/secret"), "--target", target).output
    assert said.count("the model `someone/secret`") == 1
