"""Ultralytics and YOLOv5."""

import json
from dataclasses import replace

import pytest

from helpers import as_json, cli, estimate, facts, severities, shown, write
from preflight.core.environment import Environment
from preflight.core.fact import Fact
from preflight.dialects import dialect_of_program, recognise
from preflight.engine.workspace import Options, Workspace
from preflight.launch.job import Job
from preflight.resolve import resolve
from preflight.sources.load import load

ARGS = {"task": "detect", "mode": "train", "model": "yolo11n.pt", "data": "birds.yaml", "epochs": 50, "imgsz": 640}
HYPERPARAMETERS = "lr0: 0.003\nlrf: 0.1\nmomentum: 0.9\nobj_pw: 1.0\nanchor_t: 4.0"


def args(**changes):
    return write("args.yaml", "\n".join(f"{key}: {json.dumps(value)}" for key, value in (ARGS | changes).items()))


def flags(**given):
    return replace(load(write("flags.json", json.dumps(given))), format="flags")


def launched(program, processes=None, variables=None, **given):
    document = flags(**given)
    dialect = dialect_of_program(program) or recognise(document)
    stated = {"parallel.processes": Fact(processes, "written")} if processes else {}
    job = Job(document, Environment(variables or {}), program=program, facts=stated)
    return resolve(job, dialect.name, Workspace(Options()).machine("none"), facts={}, keys={}, final=False)[0]


def batch(found):
    return [found.get(f"batch.{name}") for name in ("micro", "accumulation", "total")]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, [16, 4, 64]),
        ({"batch": 128, "device": "0,1,2,3"}, [32, 1, 128]),
        ({"batch": 16, "device": [0, 1], "nbs": 128}, [8, 8, 128]),
        ({"batch": 24, "device": ""}, [24, 3, 72]),
        ({"batch": -1}, [None, None, None]),
        ({"batch": 0.7}, [None, None, None]),
    ],
)
def test_the_batch_is_split_over_devices_and_accumulates_to_the_nominal_one(changes, expected):
    assert batch(facts(args(**changes))) == expected
    assert severities(args(**changes)) == {}


def test_the_automatic_optimizer_ignores_the_rate():
    assert "optim.lr" not in facts(args(optimizer="auto", lr0=0.02))
    assert facts(args(optimizer="SGD", lr0=0.02))["optim.lr"] == 0.02
    assert not launched("yolo train", lr0="0.02").optim.lr.known


def test_every_epoch_is_saved_whatever_the_period():
    found = facts(args(save_period=-1))
    assert [found[f"checkpoint.{name}"] for name in ("enabled", "interval_epochs", "keep")] == [True, 1, 2]
    assert severities(args(save_period=100)) == {}
    assert severities(args(save=False)) == {"no-checkpoints": "note"}


def test_devices():
    on_cpu = facts(args(device="cpu", workers=8))
    assert (on_cpu["data.workers"], on_cpu["precision.compute"]) == (0, "fp32")
    assert severities(args(device=1), target="1xH100") == {"device-missing": "error"}
    assert severities(args(device=-1), target="1xH100") == {}
    assert facts(args(), target="8xH100")["parallel.gpus"] == 1
    assert not launched("yolo train", variables={"CUDA_VISIBLE_DEVICES": "3"}, device="3").hardware.index.known


def test_length_and_weights():
    assert "schedule.epochs" not in facts(args(time=2))
    assert facts(args(model="yolo11n.yaml"))["model.pretrained"] is False
    assert facts(args(model="yolo11n.yaml", pretrained="yolo11n.pt"))["model.pretrained"] is True


@pytest.mark.parametrize("target", ["1xH100", "M4 Max 64GB"])
def test_nothing_meant_for_transformers_is_said(target):
    file = args(model="yolov8-7b.pt", optimizer="AdamW", lr0=0.01, amp="bf16", rect=True)
    assert not {rule for rule in severities(file, target=target) if not rule.startswith(("mps-", "yolo-"))}
    assert as_json("check", "--target", target, file)["notices"] == []
    assert estimate(file, target=target)["device_bytes"] is None


@pytest.mark.parametrize(
    "text",
    [
        "path: birds\ntrain: images/train\nval: images/val\nnames: {0: wren}",
        "nc: 80\ndepth_multiple: 0.33\nbackbone: [[-1, 1, Conv, [64, 3, 2]]]\nhead: []",
    ],
)
def test_datasets_and_architectures_are_no_runs(text):
    assert cli("check", write("a.yaml", text)).exit_code == 2


def test_a_prediction_and_a_search_space_are_not_read_as_training():
    space = write("space.yaml", "lr0: [0.001, 0.1]\nlrf: [0.01, 1]\nhsv_h: [0, 0.1]\ndfl: [0.4, 6]")
    for file in (args(mode="predict"), space):
        assert getattr(recognise(load(file)), "name", None) not in ("ultralytics", "yolov5")


def test_the_command_outranks_its_cfg_file():
    run = launched("yolo train", cfg=args(batch=8, epochs=5), epochs="7")
    assert (run.batch.micro.value, run.schedule.epochs.value) == (8, 7)
    assert launched("yolo train", cfg="absent.yaml").schedule.epochs.origin == "assumed"


def test_defaults_are_not_firm_on_resuming_or_behind_a_script():
    assert launched("yolo train", model="last.pt").schedule.epochs.origin == "default"
    assert launched("yolo train", model="last.pt", resume=True).schedule.epochs.origin == "assumed"
    wrapped = launched("train.py", model="yolov8n.pt", imgsz="640", epochs="3")
    assert (wrapped.dialect, wrapped.batch.micro.origin) == ("ultralytics", "assumed")


def test_a_yolov5_hyperparameter_file_states_the_rate_and_no_batch():
    run = shown(write("hyp.yaml", HYPERPARAMETERS))
    assert (run["dialect"], run["facts"]["optim.lr"]["value"]) == ("yolov5", 0.003)
    assert "batch.total" not in run["facts"]


def test_opt_yaml_of_yolov7_holds_the_batch_of_one_process():
    text = "weights: ''\ncfg: yolov7.yaml\nhyp: {lr0: 0.02}\nnoautoanchor: false\nadam: true\nimg_size: [1280, 640]\n"
    found = facts(write("opt.yaml", text + "batch_size: 32\ntotal_batch_size: 128\nworld_size: 4\ndevice: ''"))
    assert batch(found) == [32, 1, 128]
    names = ("model.name", "model.pretrained", "optim.name", "optim.lr", "data.image_size")
    assert [found[name] for name in names] == ["yolov7.yaml", False, "adamw", 0.02, 1280]


def test_yolov5_flags_may_be_abbreviated_and_link_the_hyperparameters():
    file = write("data/hyp.yaml", HYPERPARAMETERS)
    run = launched("train.py", 4, weights="yolov5s.pt", data="d.yaml", hyp=file, batch="64", img="320", epoch="3")
    read = (run.batch.micro, run.batch.total, run.data.image_size, run.schedule.epochs, run.optim.lr)
    assert (run.dialect, [fact.value for fact in read]) == ("yolov5", [16, 64, 320, 3, 0.003])
    assert run.optim.lr.span.source.name.endswith("hyp.yaml")


def test_yolov5_without_a_device_spreads_over_however_many_gpus_there_are():
    run = launched("yolov5/train.py", batch_size="32", hyp="absent.yaml")
    assert (run.batch.micro.known, run.batch.total.value, run.optim.lr.known) == (False, 64, False)


def test_the_yolov5_classifier_does_not_accumulate():
    run = launched("classify/train.py", model="yolov5s-cls.pt", epochs="5", batch="8", device="0")
    assert (run.batch.total.value, run.optim.lr.value, run.data.image_size.value) == (8, 1e-3, 224)


def test_the_flags_of_yolov5_validation_are_no_training():
    given = "--weights yolov5s.pt --data coco.yaml --img 640 --batch 32"
    assert shown(write("a.sh", f"python val.py {given}"))["dialect"] == "none"
    assert shown(write("a.sh", f"python train.py {given}"))["dialect"] == "yolov5"
