"""Linux and macOS, from sample /proc trees and system output."""

import shutil
import time
from pathlib import Path

import pytest

from helpers import write
from preflight import Environment, Fact, Machine
from preflight.core.machine import Gpu, Mount
from preflight.core.units import GIB, MIB
from preflight.machine import apple, linux, local, mounts, nvml
from preflight.machine.visible import visible_gpus

MEMINFO = {"proc/meminfo": f"MemTotal:       {512 * 2**20} kB\nMemFree: 1 kB\nMemAvailable:   {400 * 2**20} kB\n"}
NESTED_V2 = {
    "proc/self/cgroup": "0::/pods/pod7/job\n",
    "sys/fs/cgroup/pods/pod7/job/memory.max": "max\n",
    "sys/fs/cgroup/pods/pod7/job/cpu.max": "max 100000\n",
    "sys/fs/cgroup/pods/pod7/memory.max": f"{32 * GIB}\n",
    "sys/fs/cgroup/pods/pod7/memory.current": f"{30 * GIB}\n",
    "sys/fs/cgroup/pods/pod7/memory.stat": f"anon {2 * GIB}\nactive_file {8 * GIB}\ninactive_file {20 * GIB}\n",
    "sys/fs/cgroup/pods/pod7/cpu.max": "350000 100000\n",
}
# Inside Docker the host's path does not exist, and the container's own cgroup is the top.
HYBRID_V1 = {
    "proc/self/cgroup": "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n0::/\n",
    "sys/fs/cgroup/memory/memory.limit_in_bytes": f"{16 * GIB}\n",
    "sys/fs/cgroup/memory/memory.usage_in_bytes": f"{GIB}\n",
    "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "200000\n",
    "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000\n",
}
UNLIMITED_V1 = HYBRID_V1 | {
    "sys/fs/cgroup/memory/memory.limit_in_bytes": "9223372036854771712\n",
    "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "-1\n",
}
MOUNTINFO = r"""
700 600 0:50 / / rw,relatime master:1 - overlay overlay rw,lowerdir=/a
701 700 0:53 / /proc rw - proc proc rw
702 700 8:1 /v /data rw - ext4 /dev/sda1 rw
703 700 0:60 / /data rw shared:2 - nfs4 server:/x rw
704 700 0:61 / /content/my\040drive rw - fuse.drive drive rw
705 700 8:1 /hosts /etc/hosts rw - ext4 /dev/sda1 rw
"""


def tree(files):
    for name, text in (MEMINFO | files).items():
        write(name, text)
    return Path()


@pytest.mark.parametrize(
    ("files", "environ", "cpus", "total", "available"),
    [
        ({}, {}, 64, 512, 400),
        (NESTED_V2, {}, 4, 32, 30),
        (HYBRID_V1, {}, 2, 16, 15),
        (UNLIMITED_V1, {}, 64, 512, 400),
        ({}, {"SLURM_CPUS_ON_NODE": "8", "SLURM_MEM_PER_NODE": "65536"}, 8, 64, 64),
        ({}, {"SLURM_CPUS_ON_NODE": "8", "SLURM_MEM_PER_CPU": "2048"}, 8, 16, 16),
        ({}, {"SLURM_GPUS_ON_NODE": "2", "SLURM_MEM_PER_GPU": "40960"}, 64, 80, 80),
        ({}, {"SLURM_MEM_PER_NODE": "0", "SLURM_CPUS_ON_NODE": "72(x2)"}, 64, 512, 400),
    ],
)
def test_limits(files, environ, cpus, total, available):
    root = tree(files)
    assert linux.usable_cpus(root, environ, affinity=64) == cpus
    assert linux.usable_ram(root, environ) == linux.Ram(total * GIB, available * GIB)


def test_mounts():
    machine = Machine("sample")
    local.describe_linux(machine, tree({"proc/self/mountinfo": MOUNTINFO, "dev/shm/.keep": ""}), {})
    kinds = {mount.path: mount.type for mount in machine.mounts.value}
    assert kinds == {"/": "overlay", "/data": "nfs4", "/content/my drive": "fuse.drive"}
    assert [machine.mount_of(path).type for path in ("/data/run", "/database")] == ["nfs4", "overlay"]
    assert machine.mount_of("/").free > 0
    assert machine.shm.value > 0


def test_a_dead_file_server_costs_only_its_own_figure(monkeypatch):
    usage = mounts.disk_space
    monkeypatch.setattr(mounts, "disk_space", lambda path: time.sleep(60) if path == "/nfs" else usage(path))
    dead, root = mounts.measure([Mount("/nfs", "nfs"), Mount("/", "ext4")])
    assert dead.free is None
    assert root.free > 0


@pytest.mark.parametrize(("files", "known"), [({}, True), ({"dev/kfd": ""}, False)])
def test_an_amd_machine_is_not_said_to_have_no_gpu(monkeypatch, files, known):
    monkeypatch.setattr(nvml, "probe_nvml", lambda: nvml.Reading(()))
    machine = Machine("sample")
    local.describe_nvidia(machine, tree(files))
    assert machine.gpus.known is known


@pytest.mark.parametrize(
    ("text", "indices"),
    [
        *((text, []) for text in ("", "-1", "all", "[0,1]", "cuda:0", '"0"', "0,0", "7")),
        *((text, [0]) for text in ("0 1", "0-3", "0;1", "0,9,1")),
        ("3, 1", [3, 1]),
        ("GPU-a,GPU-b", [0, 1]),
    ],
)
def test_visible_devices(text, indices):
    cards = Fact(tuple(Gpu("card", used=index) for index in range(4)), "set")
    assert [gpu.used for gpu in visible_gpus(cards, Environment({"CUDA_VISIBLE_DEVICES": text})).value] == indices


SYSCTL = """\
machdep.cpu.brand_string: Apple M4 Max
hw.optional.arm64: 1
hw.memsize: 68719476736
hw.logicalcpu: 16
kern.osproductversion: 26.1
iogpu.wired_limit_mb: 0
"""


def mac(output):
    machine = Machine("sample")
    apple.describe_mac(machine, output)
    return machine


def test_a_mac():
    machine = mac(SYSCTL)
    assert (machine.memory.value, machine.cpus.value, machine.os_version.value) == (64 * GIB, 16, "26.1")
    assert machine.gpus.value == (Gpu("Apple M4 Max", "apple", unified=True),)
    assert not machine.working_set.known
    assert mac(SYSCTL.replace("mb: 0", "mb: 57344")).working_set.value == 57344 * MIB
    assert mac(SYSCTL.replace("Apple M4 Max", "VirtualApple @ 2.50GHz")).gpus.value[0].device == "mps"
    assert not mac("machdep.cpu.brand_string: Intel(R) Core(TM) i9\n").gpus.known


@pytest.mark.parametrize(
    ("commands", "count"),
    [
        (["/opt/Python.app/Contents/MacOS/Python -u train.py"], 1),
        (["python /env/bin/torchrun main.py", "python main.py", "python train_worker.py"], 1),
        (["python3.12 -m mlx_lm.lora --train"], 1),
        (["python /env/bin/accelerate launch main.py"], 1),
        (["vim train.py"], 0),
        (["python /env/bin/tensorboard --logdir train"], 0),
        (["python constraints.py", "python /env/bin/preflight run -- python train.py"], 0),
    ],
)
def test_other_trainers(commands, count):
    """Each command is the child of the one before. The trainer that asks is never counted."""
    others = [apple.Process(10 + n, 9 + n, tuple(command.split())) for n, command in enumerate(commands)]
    ours = [apple.Process(1, 0, ("python", "train_all.py")), apple.Process(2, 1, ("python", "train.py"))]
    assert apple.count_trainers(ours + others, own_pid=2) == count


def test_the_size_of_a_disk_is_the_standard_librarys():
    total, free = mounts.disk_space(".")
    assert total == shutil.disk_usage(".").total
    assert free == pytest.approx(shutil.disk_usage(".").free, abs=2**30)
