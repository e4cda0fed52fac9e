"""The probe's CUDA and MPS paths: against torch's own signatures everywhere, and for real where there is a device."""

from unittest.mock import create_autospec

import pytest
import torch
from dry_runs import LOOP, dry_run
from torch.nn import functional

from helpers import FIXTURES
from preflight.dryrun.probe import graph
from preflight.dryrun.probe.devices import device_of
from preflight.dryrun.real.summary import measurements

DEVICES = [
    pytest.param(name, marks=pytest.mark.skipif(not is_here, reason=f"there is no {name} device"))
    for name, is_here in {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}.items()
]


def answering(monkeypatch, module, **answers):
    for name, answer in answers.items():
        monkeypatch.setattr(module, name, create_autospec(getattr(module, name), return_value=answer))


def test_cuda(monkeypatch):
    counters = {"memory_allocated": 10, "memory_reserved": 70, "max_memory_allocated": 60, "max_memory_reserved": 75}
    answering(monkeypatch, torch.cuda, mem_get_info=(5, 80), set_per_process_memory_fraction=None, **counters)
    device = device_of(torch.device("cuda", 1))
    device.cap(20)
    torch.cuda.set_per_process_memory_fraction.assert_called_once_with(0.25, torch.device("cuda", 1))
    step = {"event": "step", "pid": 1, "seconds": 1, "waited": None, "operations": [], "parameters": 1}
    found = measurements([{"event": "training", "pid": 1, "rank": 0, "device": "cuda"}, step | device.memory()])
    assert (found["peak_device_bytes"], found["needed_bytes"], found["capacity_bytes"]) == (75, 60, 75)


def test_mps(monkeypatch):
    counters = {"current_allocated_memory": 10, "driver_allocated_memory": 30, "recommended_max_memory": 40}
    answering(monkeypatch, torch.mps, set_per_process_memory_fraction=None, **counters)
    monkeypatch.setenv("PYTORCH_MPS_HIGH_WATERMARK_RATIO", "0.5")
    device = device_of(torch.device("mps"))
    device.cap(30)
    torch.mps.set_per_process_memory_fraction.assert_called_once_with(0.5)
    assert device.memory() == {"live": 10, "peak": 30, "needed": 30, "room": 40}


@pytest.mark.parametrize("kernel", ["cudnn", "efficient", "flash"])
def test_the_cuda_kernels_are_known_by_their_nodes(kernel):
    query = torch.zeros(2, 4, 16, 8, device="meta", dtype=torch.bfloat16, requires_grad=True)
    more = () if kernel == "flash" else (None, True)
    output = getattr(torch.ops.aten, f"_scaled_dot_product_{kernel}_attention")(query, query, query, *more)[0]
    assert graph.operations([output.sum()]) == {(kernel, (2, 4, 16, 8), torch.bfloat16)}


def test_new_lengths_are_replayed_only_where_lengths_vary():
    seen = [graph.Operation("flash", (1, 2, length, 8), torch.float32) for length in (16, 24)]
    assert graph.new_shape_seconds(seen, torch.device("cpu"), lambda: None) is not None
    assert graph.new_shape_seconds(seen[:1], torch.device("cpu"), lambda: None) is None


@pytest.mark.parametrize("shape", [(6, 5), (2, 5, 3)])
def test_the_cross_entropy_is_read_through_any_scaling(shape):
    logits = torch.randn(shape, requires_grad=True)
    targets = torch.tensor([0, 1, -100, 2, 3, 4]).view(shape[0], *shape[2:])
    loss = functional.cross_entropy(logits, targets, reduction="sum") * 1024
    assert graph.cross_entropy(loss) == (pytest.approx(functional.cross_entropy(logits, targets).item()), 5)
    assert graph.cross_entropy(logits.square().mean()) is None


@pytest.mark.parametrize("device", DEVICES)
def test_on_the_device(device):
    trial = dry_run("--try-save", "--", *LOOP, "--on", device)
    assert (trial["outcome"], trial["device"], trial["found"]) == ("completed", device, {})
    assert 0 < trial["needed_bytes"] <= trial["peak_device_bytes"] < trial["capacity_bytes"]
    assert "dry-run-memory-grows" in dry_run("--", *LOOP, "leak", "--on", device)["found"]
    assert "dry-run-idle-gpu" in dry_run("--", *LOOP)["found"]
    assert dry_run("--max-memory", "1.5GiB", "--", *LOOP, "hog", "--on", device)["outcome"] == "out-of-memory"
    stand_in = dry_run(FIXTURES / "tiny/tiny.toml", "--set", f"hardware.device={device}")
    assert (stand_in["outcome"], stand_in["device"]) == ("completed", device)
