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
