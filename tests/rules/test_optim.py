import pytest

from helpers import BILLION, as_json, findings, severities, write
from preflight_rules.optim.rate import scratch_lr_limit

M = 2**20


@pytest.mark.parametrize(
    ("params", "lr", "tokens"),
    [
        (175e9, 6e-5, 3 * M),  # GPT-3
        (7e9, 3e-4, 4 * M),  # Llama 2
        (360e6, 3e-3, M),  # SmolLM
        (135e6, 3e-3, M),
        (67e9, 3.2e-4, 18 * M),  # DeepSeek LLM
        (1.3e9, 6.7e-5, 2048),  # GPT-3 XL with a batch of one
    ],
)
def test_published_recipes_pass(params, lr, tokens):
    assert lr < scratch_lr_limit(params, tokens)


def test_the_limit_depends_on_the_batch():
    config = write("a.toml", BILLION.replace("3e-5", "2e-4"))
    assert findings(config, target="1xH100")["large-model-lr"]["help"].startswith("set `train.lr` to 3.0e-5")
    assert "large-model-lr" not in findings(config, target="8xH100")
    assert "large-model-lr" in [item["rule"] for item in as_json("check", config, "--target", "none")["not_checked"]]


def test_a_rate_too_high_for_any_batch_needs_no_machine_and_other_optimizers_are_exempt():
    text = BILLION.replace("3e-5", "2e-2")
    assert "large-model-lr" in findings(write("a.toml", text))
    assert not findings(write("a.toml", text.replace("adamw", "muon")))


@pytest.mark.parametrize(
    ("model", "keys", "fires"),
    [
        ("Qwen/Qwen2.5-7B", "learning_rate: 2.0e-4", False),
        ("Qwen/Qwen2.5-7B", "learning_rate: 5.0e-4", True),
        ("Qwen/Qwen2.5-7B", "learning_rate: 1.0e-3\nuse_peft: true", False),
        ("Qwen/Qwen2.5-7B", "learning_rate: 5.0e-3\nuse_peft: true", True),
        ("Qwen/Qwen2.5-0.5B", "learning_rate: 1.0e-3", False),
        ("someone/secret", "learning_rate: 1.0e-2", True),
        ("google-t5/t5-base", "learning_rate: 1.0e-2\noptim: adafactor", False),
    ],
)
def test_fine_tuning(model, keys, fires):
    assert ("finetune-lr" in findings(write("a.yaml", f"model_name_or_path: {model}\n{keys}"))) is fires


@pytest.mark.parametrize(
    ("change", "fires"),
    [
        ("warmup_steps = 0", True),
        ("warmup_steps = 49", True),
        ("warmup_steps = 90", False),
        ("warmup_ratio = 0.0001", True),
        ("warmup_steps = 0\nresume = 'step-900'", False),
    ],
)
def test_warmup(change, fires):
    assert ("large-model-warmup" in findings(write("a.toml", BILLION.replace("warmup_steps = 2000", change)))) is fires


def test_a_brisk_full_fine_tune_without_warmup_gets_a_note():
    config = write("a.yaml", "model_name_or_path: Qwen/Qwen2.5-7B\nlearning_rate: 2.0e-4")
    assert severities(config) == {"large-model-warmup": "note"}


def test_a_batch_size_of_unknown_scope_is_taken_at_its_largest():
    text = BILLION.replace("max_tokens = 8192", "batch_size = 4\ngrad_accum = 4").replace("3e-5", "3e-3")
    assert "at 8,192 tokens a step" in findings(write("a.toml", text), target="1xH100")["large-model-lr"]["message"]


def test_a_rate_barely_over_the_limit_is_not_called_one_times_it():
    shape = "--num-layers 24 --hidden-size 1024 --num-attention-heads 16 --seq-length 1024"
    script = write("a.sh", f"python pretrain_gpt.py {shape} --micro-batch-size 4 --global-batch-size 8 --lr 1.5e-4")
    assert "is just above the limit" in findings(script)["large-model-lr"]["message"]
