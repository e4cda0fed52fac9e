"""No finding rests on AdamW's state where the optimizer is another."""

import pytest

from helpers import as_json, estimate, findings, write

PARAMS = 6_738_415_616
MODEL = "meta-llama/Llama-2-7b-hf"
OWN = f"python pretrain.py --model_name {MODEL} --lr 0.005 --batch_size 1 --seq_len 256 --dtype bfloat16"
TRAINER = (
    f"trl sft --model_name_or_path {MODEL} --learning_rate 1e-5 --per_device_train_batch_size 1 --max_length 256"
    " --dtype bfloat16 --bf16"
)
AXOLOTL = f"base_model: {MODEL}\nmicro_batch_size: 1\nsequence_len: 256\nbf16: true\nlearning_rate: 1.0e-5\n"
FACTORY = (
    f"model_name_or_path: {MODEL}\nstage: sft\ndo_train: true\nfinetuning_type: full\ntemplate: llama2\n"
    "cutoff_len: 256\nper_device_train_batch_size: 1\npure_bf16: true\n"
)
SWIFT = f"swift sft --model {MODEL} --train_type full --dataset d --max_length 256 --torch_dtype bfloat16"


@pytest.mark.parametrize(
    ("file", "text", "target"),
    [
        ("a.sh", f"{OWN} --optimizer galore_adamw8bit_per_layer", "RTX 4090"),
        ("a.sh", f"NAME=galore_adamw8bit_per_layer\n{OWN} --optimizer $NAME", "RTX 4090"),
        ("a.sh", f"{OWN} --optimizer q_galore_adamw8bit_per_layer", "T4"),
        ("a.sh", f"{OWN} --optimizer adamw --use_badam", "RTX 4090"),
        ("a.sh", f"{OWN} --optimizer home_made", "1xH100"),
        ("a.sh", f"{OWN} --optimizer 8bit_home_made", "1xH100"),
        ("a.sh", f"{TRAINER} --optim lomo", "RTX 4090"),
        ("a.sh", f"{TRAINER} --optim apollo_adamw --optim_target_modules mlp", "A100 40GB"),
        ("a.sh", f"{SWIFT} --use_galore true", "A100 40GB"),
        ("a.yaml", f"{AXOLOTL}optimizer: galore_adamw_8bit_layerwise", "RTX 4090"),
        ("a.yaml", f"{FACTORY}use_galore: true\ngalore_layerwise: true", "RTX 4090"),
        ("a.yaml", f"{FACTORY}use_badam: true", "RTX 4090"),
    ],
)
def test_state_that_is_not_modelled_gives_no_warning_and_no_pass(file, text, target):
    path = write(file, text)
    run = estimate(path, target=target)
    assert (run["verdict"], run["needs"], run["left_out"]) == ("unknown", "optim.name", "this optimizer's state")
    assert (run["parts"]["optimizer"], run["high_bytes"], run["gpus_that_fit"]) == (0, None, [])
    answer = as_json("check", path, "--target", target)
    assert {each["rule"]: each["needs"] for each in answer["not_checked"]}["memory-tight"] == "optim.name"
    assert estimate(path, "--set", "optim.name=adamw", target=target)["verdict"] in ("tight", "oom")


def test_per_layer_galore_on_a_model_from_scratch_is_its_16_bit_weights():
    shape = '"hidden_size": 4096, "intermediate_size": 11008, "num_hidden_layers": 32, "num_attention_heads": 32'
    write("7b.json", f'{{"model_type": "llama", {shape}, "vocab_size": 32000, "tie_word_embeddings": false}}')
    command = "python pretrain.py --model_config 7b.json --lr 0.005 --batch_size 16 --dtype bfloat16"
    script = write("a.sh", f"{command} --activation_checkpointing --optimizer galore_adamw8bit_per_layer")
    parts = estimate(script, target="RTX 4090")["parts"]
    assert (parts["weights"], parts["gradients"]) == (2 * PARAMS, 0)
    assert "memory-tight" not in findings(script, target="RTX 4090")


def test_what_is_too_much_without_the_state_still_warns():
    script = write("a.sh", f"{TRAINER} --optim galore_adamw --optim_target_modules mlp")
    assert "not counting this optimizer's state" in findings(script, target="RTX 4090")["memory-tight"]["message"]
    assert estimate(script, target="RTX 4090")["device_bytes"] == pytest.approx(4 * PARAMS, rel=0.08)


def test_a_switch_that_is_off_changes_nothing():
    config = write("a.yaml", f"{FACTORY}use_galore: false\ngalore_layerwise: false")
    assert estimate(config, target="RTX 4090")["verdict"] == "oom"


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("rmsprop", 4),
        ("torch.optim.NAdam", 8),
        ("apex.optimizers.FusedLAMB", 8),
        ("schedule_free_adamw", 8),
        ("prodigy", 16),
        ("adamw_torch_4bit", 1.0625),
        ("lion_8bit", 1.016),
        ("ademamix", 12),
        ("ademamix_8bit", 3.047),
    ],
)
def test_bytes_a_parameter_beside_fp32_weights(name, size):
    run = estimate(write("a.sh", f"{OWN} --optimizer {name}"), target="1xH200")
    assert (run["parts"]["optimizer"] / PARAMS, run["left_out"]) == (pytest.approx(size, abs=0.001), None)
