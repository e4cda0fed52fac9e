import pytest

from preflight.catalog import read_table
from preflight.catalog.models import bits_in_name, find_model, is_classic, size_in_name

SNAPSHOT = "/cache/hub/models--Qwen--Qwen3-8B/snapshots/" + "0a" * 20


@pytest.mark.parametrize(
    ("name", "base", "certain"),
    [
        ("NousResearch/Meta-Llama-3.1-8B", "meta-llama/Llama-3.1-8B", True),
        ("unsloth/Qwen3-4B-Instruct-2507-unsloth-bnb-4bit", "Qwen/Qwen3-4B", True),
        ("RedHatAI/Llama-3.2-1B-Instruct-quantized.w8a8", "meta-llama/Llama-3.2-1B", True),
        ("mistralai/Mistral-7B-Instruct-v0.3", "mistralai/Mistral-7B-Instruct-v0.3", True),
        ("microsoft/Phi-3-mini-128k-instruct", "microsoft/Phi-3-mini-4k-instruct", True),
        (SNAPSHOT, "Qwen/Qwen3-8B", True),
        ("bert-large-uncased", "google-bert/bert-large-uncased", True),
        ("/models/llama3_1_8b/checkpoint-500", "meta-llama/Llama-3.1-8B", False),
        ("D:\\weights\\Qwen2___5-0___5B", "Qwen/Qwen2.5-0.5B", False),
        ("./Qwen_Qwen2-1.5B", "Qwen/Qwen2-1.5B", False),
        ("teknium/OpenHermes-2.5-Mistral-7B", "mistralai/Mistral-7B-v0.1", False),
        ("deepseek-ai/DeepSeek-R1-Distill-Qwen-14B", "Qwen/Qwen2.5-14B", False),
    ],
)
def test_variants_map_to_their_base(name, base, certain):
    found = find_model(name)
    assert (found.hub_id, found.certain) == (base, certain)


@pytest.mark.parametrize(
    "name",
    [
        "Qwen/Qwen2.5-Omni-7B",
        "Qwen/Qwen3.5-4B",
        "XiaomiMiMo/MiMo-7B-VL",
        "llava-hf/llava-v1.6-mistral-7b-hf",
        "microsoft/Phi-4-multimodal-instruct",
        "microsoft/Phi-4-mini-flash-reasoning",
        "someone/Llama-3-1.8B",
        "someone/Llama-3.1-8B-pruned-4B",
        "google/t5-v1_1-base",
        "t5",
        "roberta",
        "",
        "models--",
    ],
)
def test_another_model_is_never_taken_for_a_listed_one(name):
    assert find_model(name) is None


def test_every_alias_leads_to_its_model():
    for row in read_table("model_aliases.csv"):
        assert find_model(row["name"]).hub_id == row["shape_of"]


def test_classics():
    assert [is_classic(name) for name in ("gpt2", "t5-small", "bart-base", "x/gpt2")] == [True, True, False, False]


@pytest.mark.parametrize(
    ("name", "billions"),
    [
        ("x-0.5B", 0.5),
        ("x-1_5b", 1.5),
        ("qwen9_1_5b", 1.5),
        ("llama9_1_8b", 8),
        ("llama_2_7b", 7),
        ("x-350m", 0.35),
        ("x-1b7", 1.7),
        ("x-35B-A3B", 35),
        ("xMoE-1B-7B", 7),
        ("fineweb-10B-x-124M", 0.124),
        ("x-A13B", None),
        ("x-17B-16E", None),
        ("x-4bit", None),
        ("x-128k", None),
        ("x-100BT", None),
        ("x-15B-tokens", None),
        ("/data/7b/x", None),
    ],
)
def test_sizes(name, billions):
    assert size_in_name(name) == (billions and round(billions * 1e9))


@pytest.mark.parametrize(
    ("ending", "bits"),
    [("AWQ", 4), ("FP8-dynamic", 8), ("BNB-NF4-BF16", 4), ("w4a16", 4), ("AQLM-2Bit", 2), ("fp16", None)],
)
def test_bits(ending, bits):
    assert bits_in_name(f"x/a-8B-{ending}") == bits
