"""The rule pack, a module or a package a family, installed as `preflight_rules`. See docs/writing-a-rule.md."""

from preflight import Checkpoint, Overlap, Script, Trial

# These are loaded only once there is such a subject, or a run with the keys of such a framework.
ON_NEED: dict[str, tuple[type | str, ...]] = {
    "agreement.accelerate": ("accelerate",),
    "agreement.deepspeed": ("deepspeed", "accelerate"),
    "checkpoint.resuming": (Checkpoint,),
    "dry_run": (Trial,),
    "frameworks.axolotl": ("axolotl",),
    "frameworks.deepspeed": ("deepspeed",),
    "frameworks.lightning": ("lightning",),
    "frameworks.litgpt": ("litgpt",),
    "frameworks.llamafactory": ("llamafactory",),
    "frameworks.megatron": ("generic",),
    "frameworks.nanotron": ("nanotron",),
    "frameworks.torchtune": ("torchtune",),
    "frameworks.verl": ("generic",),
    "frameworks.yolo": ("ultralytics", "yolov5"),
    "overlap": (Overlap,),
    "shell.dialect": (Script,),
    "shell.lines": (Script,),
    "shell.processes": (Script,),
    "shell.variables": (Script,),
}
