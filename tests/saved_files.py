"""Small checkpoints in the real formats, written without torch. tests/sources holds them against torch's own."""

import json
import pickle
import zipfile
from pathlib import Path

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 988097824\n"


def put(name, data):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(data)
    return str(name)


def cut(name):
    data = Path(name).read_bytes()
    return put(name, data[: len(data) * 2 // 3])


def torch_file(name, value):
    with zipfile.ZipFile(put(name, b""), "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps(value, protocol=2))
        archive.writestr("archive/version", "3\n")
    return str(name)


def safetensors_file(name):
    header = json.dumps({"w": {"dtype": "F32", "shape": [64], "data_offsets": [0, 256]}}).encode()
    return put(name, len(header).to_bytes(8, "little") + header + bytes(256))


def yolo_file(name, epoch=166, epochs=540):
    saved = {"epoch": epoch, "best_fitness": 0.4, "model": None, "train_args": {"epochs": epochs}}
    return torch_file(name, saved | {"optimizer": None if epoch < 0 else {"state": {}}})


def trainer_folder(name, step=500, *, optimizer=True, zero_ranks=0):
    put(f"{name}/trainer_state.json", json.dumps({"global_step": step}).encode())
    safetensors_file(f"{name}/model.safetensors")
    for rank in range(zero_ranks):
        put(f"{name}/latest", f"global_step{step}".encode())
        states = {"dp_world_size": zero_ranks, "global_steps": step}
        torch_file(f"{name}/global_step{step}/mp_rank_00_model_states.pt", states)
        torch_file(f"{name}/global_step{step}/bf16_zero_pp_rank_{rank}_mp_rank_00_optim_states.pt", {})
    if optimizer and not zero_ranks:
        torch_file(f"{name}/optimizer.pt", {"state": {}, "param_groups": []})
        torch_file(f"{name}/scheduler.pt", {"last_epoch": step})
    return name


def write_samples():
    """Those that the rules' pages name."""
    yolo_file("saved/epoch-167.pt")
    cut(yolo_file("saved/cut-off.pt"))
    safetensors_file("saved/model/model.safetensors")
    trainer_folder("saved/run/checkpoint-500")
    trainer_folder("saved/zero/checkpoint-500", zero_ranks=2)
