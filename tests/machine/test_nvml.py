"""NVML, through the real binding and the stub library of fixtures/nvml."""

import json

import pytest
import tomli

from helpers import BILLION, findings, spawn, write

H100 = {"name": "NVIDIA H100 80GB HBM3", "count": 1, "memory": "81559 MiB", "capability": "9.0", "driver": "580.65.06"}
IDLE, BUSY = H100 | {"used": "0 GiB"}, H100 | {"used": "74 GiB"}


def gpus(**env):
    return tomli.loads(spawn("machine", **env).stdout).get("gpus")


def local_findings(config, **env):
    """The stub's GPUs are of no use to the CPU build of torch that the tests run with."""
    found = json.loads(
        spawn("check", "--ignore", "wheel-for-other-hardware", "--format", "json", config, **env).stdout
    )["findings"]
    return {finding["rule"]: finding for finding in found}


@pytest.mark.parametrize(
    ("visible", "expected"),
    [(None, [IDLE, BUSY]), ("1,0", [BUSY, IDLE]), ("GPU-2", [BUSY]), ("", [])],
)
def test_cards_as_the_job_sees_them(nvml, visible, expected):
    assert gpus(**nvml("healthy"), **({} if visible is None else {"CUDA_VISIBLE_DEVICES": visible})) == expected


def test_a_mig_instance_has_its_own_memory_and_its_parents_capability(nvml):
    (instances,) = gpus(**nvml("mig"))
    assert instances == IDLE | {"name": "NVIDIA H100 80GB HBM3 MIG 1g.10gb", "memory": "9984 MiB", "count": 2}


def test_a_field_that_fails_is_unknown_and_the_rest_is_read(nvml):
    assert gpus(**nvml("gb10")) == [{"name": "NVIDIA GB10", "count": 1, "capability": "12.1", "driver": "580.65.06"}]
    assert gpus(**nvml("garbled"))[0] == IDLE | {"name": "NVIDIA GPU"}
    assert gpus(**nvml("first-forbidden")) == [BUSY]


def test_no_driver_is_no_fault(nvml):
    assert "driver_fault" not in spawn("machine", **nvml("no-driver")).stdout


@pytest.mark.parametrize(
    ("scenario", "severity", "cause"),
    [
        ("mismatch", "error", "different versions"),
        ("lost", "error", "off the bus"),
        ("hang", "warning", "did not answer"),
    ],
)
def test_a_broken_or_hanging_driver_is_a_finding(nvml, scenario, severity, cause):
    found = local_findings(write("train.toml", 'device = "cuda"\nlr = 1e-4'), **nvml(scenario))
    assert list(found) == ["gpu-driver-fault"]
    assert found["gpu-driver-fault"]["severity"] == severity
    assert cause in found["gpu-driver-fault"]["message"]


def test_a_broken_driver_does_not_stop_a_cpu_run(nvml):
    assert not local_findings(write("train.toml", 'device = "cpu"\nlr = 1e-4'), **nvml("mismatch"))


def test_memory_that_others_hold_counts_only_on_the_card_that_is_used(nvml):
    config = write("train.toml", BILLION)
    assert local_findings(config, **nvml("healthy"), CUDA_VISIBLE_DEVICES="1")["out-of-memory"]["severity"] == "error"
    assert not local_findings(config, **nvml("healthy"), CUDA_VISIBLE_DEVICES="0")
    assert list(local_findings(config, **nvml("healthy"))) == ["memory-tight"]


def test_the_index_of_an_unlike_card_is_not_trusted_with_an_error(nvml):
    config, env = write("train.toml", BILLION), nvml("mixed") | {"CUDA_VISIBLE_DEVICES": "1"}
    assert list(local_findings(config, **env)) == ["memory-tight"]
    assert list(local_findings(config, **env, CUDA_DEVICE_ORDER="PCI_BUS_ID")) == ["out-of-memory"]


@pytest.mark.parametrize("scenario", ["healthy", "mig", "gb10", "garbled", "mismatch"])
def test_the_machine_file_reads_back(nvml, scenario):
    written = spawn("machine", **nvml(scenario)).stdout
    again = tomli.loads(spawn("machine", "--target", write("node.toml", written)).stdout)
    assert again | {"gpus": None} == tomli.loads(written) | {"gpus": None}
    for card, first in zip(again.get("gpus", ()), tomli.loads(written).get("gpus", ()), strict=True):
        assert card == card | first | {"name": card["name"]}


def test_a_recorded_machine_gives_the_same_verdict_elsewhere(nvml):
    node = write("node.toml", spawn("machine", **nvml("healthy"), CUDA_VISIBLE_DEVICES="1").stdout)
    assert findings(write("train.toml", BILLION), target=node)["out-of-memory"]["severity"] == "error"
