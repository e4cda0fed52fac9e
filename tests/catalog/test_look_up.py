import math

import pytest

from preflight.catalog import read_table
from preflight.catalog.architectures import architectures, find_architecture
from preflight.catalog.gpus import find_gpu
from preflight.catalog.models import bits_in_name, find_model, size_in_name
from preflight.catalog.mps import strtod, usual_working_set
from preflight.core.units import GIB, MIB


@pytest.mark.parametrize(
    ("name", "listed", "mib", "capability"),
    [
        ("h100", "H100 80GB", 81559, (9, 0)),
        ("H100 SXM", "H100 80GB", 81559, (9, 0)),
        ("NVIDIA H100 PCIe", "H100 PCIe", 81559, (9, 0)),
        ("A100", "A100 80GB", 81920, (8, 0)),
        ("A100-40GB", "A100 40GB", 40960, (8, 0)),
        ("NVIDIA GH200 480GB", "GH200 96GB", 97871, (9, 0)),
        ("RTX4090", "RTX 4090", 24564, (8, 9)),
        ("4090", "RTX 4090", 24564, (8, 9)),
        ("A10G 24GB", "A10G", 23028, (8, 6)),
        ("Tesla P100 16GB", "P100", 16384, (6, 0)),
        ("H100 96GB", "H100 96GB", 97812, (9, 0)),
        ("Z9000 48GB", "Z9000 48GB", 48906, None),
    ],
)
def test_gpus(name, listed, mib, capability):
    gpu = find_gpu(name)
    assert (gpu.name, gpu.memory // MIB, gpu.capability) == (listed, mib, capability)


def test_every_listed_gpu_is_found_by_its_own_name():
    for row in read_table("gpus.csv"):
        assert find_gpu(row["name"]).name == row["name"]


def test_shapes_give_the_published_parameter_counts():
    for row in read_table("models.csv"):
        model = find_model(row["hub_id"])
        assert model.hub_id == row["hub_id"]
        assert model.shape.params == pytest.approx(model.params, rel=0.02 if model.params > 4e8 else 0.08), row


@pytest.mark.parametrize(
    ("name", "base"),
    [
        ("meta-llama/Llama-2-7b-chat-hf", "meta-llama/Llama-2-7b-hf"),
        ("meta-llama/Meta-Llama-3.1-8B-Instruct", "meta-llama/Llama-3.1-8B"),
        ("unsloth/Qwen2.5-7B-Instruct-bnb-4bit", "Qwen/Qwen2.5-7B"),
        ("/models/gemma-2-9b-it/", "google/gemma-2-9b"),
        ("someone/tiny-random-Llama-3.1-8B", None),
    ],
)
def test_variants(name, base):
    assert getattr(find_model(name), "hub_id", None) == base


def test_what_a_name_says():
    assert [size_in_name(name) for name in ("x/Foo-1.5B-it", "x/mix-8x7b", "x/foo-4bit")] == [1.5e9, 46.2e9, None]
    assert [bits_in_name(name) for name in ("x/a-GPTQ", "x/a-GPTQ-Int8", "x/a-bnb-4bit", "x/a-8B")] == [4, 8, 4, None]


@pytest.mark.parametrize(
    ("text", "value"),
    [("0.7", 0.7), (" .5x", 0.5), ("0,7", 0), ('"0.7"', 0), ("", 0), ("70%", 70), ("1e-1", 0.1), ("inf", math.inf)],
)
def test_strtod(text, value):
    assert strtod(text)[0] == value


@pytest.mark.parametrize(("ram", "macos", "gib"), [(16, "14.5", 10.67), (64, "15", 48), (48, None, 37.44)])
def test_working_set(ram, macos, gib):
    assert usual_working_set(ram * GIB, macos) / GIB == pytest.approx(gib, abs=0.01)


def test_one_architecture_is_found_as_the_whole_table_has_it():
    assert all(find_architecture(name) == listed for name, listed in architectures().items())
    assert [find_architecture(name) for name in ("", "type", "llam", "llama,0")] == [None] * 4
