import pytest

from helpers import findings, write

SHAPES, PADDED, SWITCH = "cudnn-attention-varying-shapes", "cudnn-attention-padded-bf16", "cudnn-switch-ignored"


def fired(keys="", *, env="", torch=None, target="4xH100", model="Qwen/Qwen2.5-0.5B", more=()):
    config = write("a.yaml", f"model_name_or_path: {model}\nlearning_rate: 2.0e-5\nbf16: true\nmax_length: 512\n{keys}")
    version = ["--set", f"packages.torch={torch}"] if torch else []
    return findings(config, write("a.env", env), "--select", "attention", *version, *more, target=target)


def test_the_target_alone_is_enough_and_the_versions_are_named():
    found = fired()
    assert set(found) == {SHAPES, PADDED}
    assert "torch 2.11 and later" in found[SHAPES]["message"]


@pytest.mark.parametrize(
    ("torch", "fires"),
    [
        *((version, False) for version in ("2.4.1", "2.5.1", "2.8.0", "2.9.1+cu128", "2.10.0", "2.10.0+cu128")),
        *((version, True) for version in ("2.5.0", "2.10.0+cu130", "2.11.0+cu128", "2.14.1", "2.15.0.dev20261201")),
    ],
)
def test_by_version(torch, fires):
    assert (SHAPES in fired(torch=torch)) is fires


@pytest.mark.parametrize(("target", "fires"), [("H200", True), ("B200", True), ("A100", False), ("RTX 5090", False)])
def test_by_card(target, fires):
    assert (SHAPES in fired(target=target)) is fires


@pytest.mark.parametrize(
    ("keys", "rules"),
    [
        ("attn_implementation: flash_attention_2", set()),
        ("packing: true", set()),
        ("bf16: false", set()),
        ("bf16: false\nfp16: true", {SHAPES}),
        ("per_device_train_batch_size: 1", {SHAPES}),
        ("pad_to_max_length: true", {PADDED}),
        ("pad_to_multiple_of: 128", {PADDED}),
        ("pad_to_multiple_of: 8", {SHAPES, PADDED}),
    ],
)
def test_by_batch(keys, rules):
    assert set(fired(keys)) == rules


def test_trl_1_20_pads_to_few_shapes_but_only_in_its_own_trainer():
    trl = ["--set", "packages.trl=1.20.0"]
    assert SHAPES not in fired("packing: false", more=trl)
    assert SHAPES in fired(more=trl)


def test_from_2_12_a_dropout_of_a_tenth_keeps_cudnn_out():
    assert fired(model="FacebookAI/roberta-large", torch="2.11.0")
    assert not fired(model="FacebookAI/roberta-large", torch="2.12.0")


@pytest.mark.parametrize(
    ("env", "torch", "rules"),
    [
        ("TORCH_CUDNN_SDPA_DEPRIORITIZED=1", None, set()),
        ("TORCH_CUDNN_SDPA_DEPRIORITIZED=1\nTORCH_CUDNN_SDPA_ENABLED=0", None, set()),
        ("TORCH_CUDNN_SDPA_ENABLED=0", "2.8.0", set()),
        ("TORCH_CUDNN_SDPA_ENABLED=0", None, {SHAPES, PADDED, SWITCH}),
        ("TORCH_CUDNN_SDPA_DEPRIORITIZED=true", None, {SHAPES, PADDED, SWITCH}),
        ("TORCH_CUDNN_SDPA_DEPRIORITIZED=1", "2.5.0", {SHAPES, PADDED, SWITCH}),
    ],
)
def test_switches(env, torch, rules):
    assert set(fired(env=env, torch=torch)) == rules


def test_a_fix_in_code_can_be_recorded():
    assert "enable_cudnn_sdp(False)" in fired(torch="2.5.0")[SHAPES]["help"]
    assert not fired(more=["--set", "attention.cudnn=false"])


def started(code, flags="", program="finetune.py"):
    write(program, code)
    command = f"python {program} --model_name_or_path gpt2 --per_device_train_batch_size 8 --bf16 {flags}"
    return set(findings(write("job.sh", command), "--select", "attention", target="4xH100"))


OWN_DEFAULT = (
    "class Arguments:\n    attn_implementation: str = field(default='flash_attention_2')\n"
    "load(attn_implementation=arguments.attn_implementation)"
)


@pytest.mark.parametrize(
    ("code", "flags", "fires"),
    [
        ("import torch", "", True),
        ("import flax\nimport jax\nfrom torch.utils.data import DataLoader", "", False),
        ("load(attn_implementation='eager')", "", False),
        ("load(attn_implementation='eager')\nload(attn_implementation=other)", "", True),
        (OWN_DEFAULT, "", False),
        (OWN_DEFAULT, "--attn_implementation sdpa", True),
    ],
)
def test_by_the_trainers_own_file(code, flags, fires):
    assert bool(started(code, flags)) is fires


@pytest.mark.parametrize(
    ("program", "flags", "rules"),
    [
        ("run_clm.py", "", set()),
        ("run_mlm.py", "--line_by_line", {SHAPES, PADDED}),
        ("run_glue.py", "", {PADDED}),
        ("run_glue.py", "--pad_to_max_length false", {SHAPES, PADDED}),
    ],
)
def test_the_examples_of_transformers_make_their_own_rows(program, flags, rules):
    assert started("", flags, program) == rules


def test_a_model_without_sdpa():
    assert not fired(model="microsoft/deberta-v2-xxlarge")


@pytest.mark.parametrize(
    ("name", "text", "fires"),
    [
        ("requirements.txt", "numpy\ntorch==2.4.1+cu121", False),
        ("pyproject.toml", 'dependencies = ["torch == 2.8.0", "numpy"]', False),
        ("environment.yml", "dependencies:\n  - pytorch=2.3.0", False),
        ("requirements.txt", "torch==2.5.0", True),
        ("requirements.txt", "torch==2.11.0", True),
        ("requirements.txt", "torch>=2.4.1", True),
        ("requirements.txt", "# torch==2.4.1\nlion-pytorch==0.2.3\nopen_clip_torch==2.7.0", True),
        ("setup.py", 'old = ["torch==2.4.1"]\nnew = ["torch==2.12.0"]', True),
    ],
)
def test_a_pin_stands_in_for_an_unknown_version(name, text, fires):
    write(name, text)
    assert (SHAPES in fired()) is fires
    assert SHAPES in fired(torch="2.11.0")


def test_a_pin_is_looked_for_up_to_the_top_of_the_repository():
    write("requirements.txt", "torch==2.4.1")
    config = write("inner/configs/a.yaml", "model_name_or_path: Qwen/Qwen2.5-0.5B\nlearning_rate: 2.0e-5\nbf16: true")
    assert SHAPES not in findings(config, target="4xH100")
    write("inner/.git/HEAD", "")
    assert SHAPES in findings(config, target="4xH100")
