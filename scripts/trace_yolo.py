"""Print preflight/catalog/yolo.csv: each YOLO's parameters, and the numbers that autograd saves for each pixel.

Needs ultralytics. It builds the architectures that the package ships, and downloads nothing.
"""

import os

os.environ["YOLO_OFFLINE"] = "true"
os.environ["YOLO_VERBOSE"] = "false"

import torch
from ultralytics.nn import tasks

SIDE, IMAGES = 320, 2
FAMILIES = {"yolov5": "nsmlx", "yolov8": "nsmlx", "yolov9": "tsmce", "yolov10": "nsmblx"}
FAMILIES |= dict.fromkeys(("yolo11", "yolo12", "yolo26"), "nsmlx")
TASKS = {"": tasks.DetectionModel, "-seg": tasks.SegmentationModel, "-cls": tasks.ClassificationModel}


def saved_numbers(model: torch.nn.Module) -> int:
    saved = {}

    def note(tensor: torch.Tensor) -> torch.Tensor:
        storage = tensor.untyped_storage()
        saved[storage.data_ptr()] = storage.nbytes() // 4
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        output = model.train()(torch.zeros(IMAGES, 3, SIDE, SIDE))
    del output
    weights = {weight.untyped_storage().data_ptr() for weight in model.parameters()}
    return sum(size for address, size in saved.items() if address not in weights)


def main() -> None:
    print("name,params,saved_per_pixel")
    for family, sizes in FAMILIES.items():
        for ending, build in TASKS.items():
            for size in sizes if not ending or family in ("yolov8", "yolo11", "yolo26") else "":
                model = build(f"{family}{size}{ending}.yaml", verbose=False)
                params = sum(weight.numel() for weight in model.parameters())
                print(f"{family}{size}{ending},{params},{round(saved_numbers(model) / IMAGES / SIDE**2)}")


if __name__ == "__main__":
    main()
