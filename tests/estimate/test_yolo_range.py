import pytest

from helpers import as_json, estimate, write
from preflight.catalog.yolo import find_yolo
from preflight.core.units import GIB


def yolo(model, batch):
    return write("args.yaml", f"mode: train\nmodel: {model}\ndata: data.yaml\nbatch: {batch}\nimgsz: 640")


# The largest GPU_mem in training logs of ultralytics/notebooks.
@pytest.mark.parametrize(
    ("model", "batch", "gib"), [("yolo11n.pt", 16, 2.26), ("yolo11n.pt", 16, 3.35), ("yolo11n-seg.pt", 64, 10.71)]
)
def test_the_range_holds_published_runs(model, batch, gib):
    result = estimate(yolo(model, batch), target="1xL4")
    assert result["low_bytes"] < gib * GIB < result["high_bytes"]
    assert result["reserved_bytes"] == pytest.approx(gib * GIB, rel=0.25)
    assert result["verdict"] == "fits"


def test_a_rough_range_is_never_an_error():
    result = estimate(yolo("yolo11x.pt", 256), target="1xT4")
    assert result["low_bytes"] > result["capacity_bytes"]
    assert (result["verdict"], result["remedies"][0]["change"]) == ("tight", "set `batch` to 8")


def test_an_unknown_detector_is_not_asked_for_a_transformers_facts():
    report = as_json("check", yolo("my-yolo.yaml", 16), "--target", "1xT4")
    needs = {item["rule"]: item["needs"] for item in report["not_checked"]}
    assert needs["out-of-memory"] == needs["memory-tight"] == "a transformer or a stock YOLO model"


@pytest.mark.parametrize(
    ("name", "found"),
    [
        ("weights/yolov8m.pt", "yolov8m"),
        ("yolo11s-seg.yaml", "yolo11s-seg"),
        ("yolo11s-pose.pt", "yolo11s"),
        ("yolov5su.pt", "yolov5s"),
        ("yolov9-c.yaml", "yolov9c"),
        ("yolov7-tiny.pt", None),
        ("yolov8-custom.yaml", None),
        ("yolo11n/best.pt", None),
    ],
)
def test_names(name, found):
    assert getattr(find_yolo(name), "name", None) == found
