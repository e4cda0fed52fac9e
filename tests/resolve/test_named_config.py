import json

import pytest

from helpers import cli, facts, findings, shown, write

LLAMA = {
    "model_type": "llama",
    "hidden_size": 4096,
    "intermediate_size": 11008,
    "num_attention_heads": 32,
    "num_hidden_layers": 32,
    "vocab_size": 32000,
    "tie_word_embeddings": False,
}
OWN = "torchrun main.py --lr 0.01 --batch_size 256"


@pytest.mark.parametrize(
    "command",
    [
        f"{OWN} --model_config llama/config.json",
        f"{OWN} --model_config_path llama",
        "python run_clm.py --config_name llama --per_device_train_batch_size 1",
    ],
)
def test_a_config_that_is_named_alone_gives_the_shape(command):
    write("llama/config.json", json.dumps(LLAMA))
    script = write("a.sh", command)
    assert round(facts(script)["model.params"] / 1e8) == 67
    assert "memory-tight" in findings(script, target="1xH100")


def test_without_a_type_the_shape_is_only_assumed():
    write("m.json", json.dumps(LLAMA | {"model_type": None}))
    assert shown(write("a.sh", f"{OWN} --model_config m.json"))["facts"]["model.layers"]["origin"] == "assumed"


def test_another_models_config_is_left_alone():
    write("m.json", json.dumps(LLAMA))
    assert "model.layers" not in facts(write("a.yaml", "lr: 0.001\nbatch_size: 8\nteacher: {model_config: m.json}\n"))


def test_a_config_that_is_absent_is_noticed():
    script = write("a.sh", f"{OWN} --model_config m.json")
    assert "the model `m.json` was not found" in cli("check", script, "--target", "none").output
    assert "with no heads" not in cli("show", script, "--target", "none").output
