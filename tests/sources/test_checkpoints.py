"""The checkpoint readers against files that torch writes: whole, cut off at many lengths, and scrambled."""

import os
import pickle
import random
import subprocess
import sys
from collections import OrderedDict
from contextlib import suppress
from io import BytesIO
from pathlib import Path

import pytest

from preflight.sources.checkpoints.folders import read_checkpoint
from preflight.sources.checkpoints.outline import outline
from preflight.sources.errors import UnreadableError
from saved_files import POINTER, cut, put, safetensors_file, torch_file, trainer_folder

WRITER = """
import torch, torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict import get_state_dict
model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.BatchNorm1d(4))
optimizer = torch.optim.AdamW(model.parameters())
model(torch.ones(2, 4)).sum().backward()
optimizer.step()
run = {"epoch": 166, "best_fitness": 0.4, "model": model, "optimizer": optimizer.state_dict(), "opt": {"epochs": 540}}
torch.save(run, "zip.pt")
torch.save(run, "protocol5.pt", pickle_protocol=5)
torch.save(run, "legacy.pt", _use_new_zipfile_serialization=False)
torch.save(model.state_dict(), "weights.pt")
torch.serialization.set_crc32_options(False)
torch.save(run, "no-checksums.pt")
weights, state = get_state_dict(model, optimizer)
dcp.save({"model": weights, "optimizer": state}, checkpoint_id="dcp")
dcp.save({"model": weights}, checkpoint_id="dcp-model")
"""


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    folder = tmp_path_factory.mktemp("real")
    subprocess.run([sys.executable, "-c", WRITER], cwd=folder, check=True, capture_output=True)
    safetensors_file(folder / "model.safetensors")
    return folder


def faults(path):
    return [(Path(damage.file).name, damage.fault) for damage in read_checkpoint(str(path)).damage]


@pytest.mark.parametrize("name", ["zip.pt", "protocol5.pt", "legacy.pt", "no-checksums.pt"])
def test_a_whole_file(real, name):
    found = read_checkpoint(str(real / name))
    assert (found.damage, found.optimizer, found.epoch, found.planned_epochs) == ((), True, 167, 540)


def test_what_holds_no_optimizer(real):
    held = {name: read_checkpoint(str(real / name)).optimizer for name in ("weights.pt", "dcp", "dcp-model")}
    assert held == {"weights.pt": False, "dcp": True, "dcp-model": False}
    assert read_checkpoint(torch_file("a.pt", {"model": {}, "adam": {}})).optimizer is None


@pytest.mark.parametrize("name", ["zip.pt", "legacy.pt", "model.safetensors"])
def test_cut_off_anywhere(real, name):
    data = (real / name).read_bytes()
    for length in [0, *range(16, len(data), 29), *range(len(data) - 120, len(data))]:
        assert faults(put(name, data[:length])) == [(name, "cut")], length


@pytest.mark.parametrize("name", ["zip.pt", "legacy.pt", "model.safetensors", "dcp/.metadata"])
def test_scrambled_bytes_never_raise(real, name):
    whole, chance = (real / name).read_bytes(), random.Random(0)
    for _ in range(200):
        data = bytearray(whole)
        for _ in range(chance.randint(1, 6)):
            data[chance.randrange(len(data))] = chance.randrange(256)
        put(name, data)
        with suppress(UnreadableError):
            assert read_checkpoint(name.split("/")[0]).path == name.split("/")[0]


def test_a_piece_lost_from_the_middle(real):
    data = (real / "zip.pt").read_bytes()
    assert faults(put("a.pt", data[:500] + data[900:])) == [("a.pt", "corrupt")]


def test_a_distributed_checkpoint(real):
    for file in (real / "dcp").iterdir():
        put(f"dcp/{file.name}", file.read_bytes())
    assert faults("dcp") == []
    cut("dcp/__0_0.distcp")
    assert faults("dcp") == [("__0_0.distcp", "cut")]
    cut("dcp/.metadata")
    assert faults("dcp") == [(".metadata", "cut")]
    os.remove("dcp/.metadata")
    assert faults("dcp") == [(".metadata", "missing")]


@pytest.mark.parametrize("name", ["a.pt", "a.safetensors"])
@pytest.mark.parametrize(
    ("data", "fault"), [(POINTER, "pointer"), (b"\n<!DOCTYPE html><html>", "page"), (bytes(4096), "corrupt")]
)
def test_something_else_in_its_place(name, data, fault):
    assert faults(put(name, data)) == [(name, fault)]


@pytest.mark.parametrize("data", [bytes(4096), b"\x01\x02" * 99, pickle.dumps({"a": 1})])
def test_another_format_is_not_called_damaged(data):
    with pytest.raises(UnreadableError):
        read_checkpoint(put("train.bin", data))


def test_only_the_header_of_a_large_file_is_read():
    header = b'{"w": {"data_offsets": [0, %d]}}' % 2**36
    os.truncate(put("a.safetensors", len(header).to_bytes(8, "little") + header), 8 + len(header) + 2**36)
    assert faults("a.safetensors") == []


def test_nothing_in_a_pickle_is_called():
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, ("made",)

    assert read_checkpoint(torch_file("a.pt", {"optimizer": MakesFolder()})).optimizer
    assert not os.path.exists("made")


@pytest.mark.parametrize("protocol", range(2, 6))
def test_plain_values_are_outlined(protocol):
    shared = [1, -2.5, None, True, "é", 2**70]
    value = OrderedDict(a=shared, b={"c": (shared, (), b""[:0].decode())})
    assert outline(BytesIO(pickle.dumps(value, protocol))).value == value


def test_shards():
    first, second = (f"model-0000{number}-of-00002.safetensors" for number in (1, 2))
    safetensors_file(f"m/{first}")
    assert faults("m") == [("model.safetensors.index.json", "missing")]
    put("m/model.safetensors.index.json", f'{{"weight_map": {{"a": "{first}", "b": "{second}"}}}}'.encode())
    assert faults("m") == [(second, "missing")]
    safetensors_file(f"m/{second}")
    put("m/pytorch_model.bin", POINTER)  # never loaded beside safetensors
    assert faults("m") == []


@pytest.mark.parametrize("part", ["optimizer.pt", "model.safetensors", "trainer_state.json"])
def test_each_part_of_a_trainer_folder(part):
    assert faults(trainer_folder("checkpoint-500")) == []
    cut(f"checkpoint-500/{part}")
    assert faults("checkpoint-500") == [(part, "cut")]


@pytest.mark.parametrize(("lost", "certain"), [([1], True), ([2, 3], False)])
def test_ranks_that_are_missing_may_be_on_another_node(lost, certain):
    assert read_checkpoint(trainer_folder("c", zero_ranks=4)).zero_ranks == 4
    for rank in lost:
        os.remove(f"c/global_step500/bf16_zero_pp_rank_{rank}_mp_rank_00_optim_states.pt")
    assert [damage.certain for damage in read_checkpoint("c").damage] == [certain]
