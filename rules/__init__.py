"""The rule pack, a module or a package a family, installed as `preflight_rules`. See docs/writing-a-rule.md."""

from preflight import Checkpoint, Overlap, Script, Trial

_WITH_KNOWN_KEYS = (
    *("hf", "llamafactory", "axolotl", "accelerate", "deepspeed", "ultralytics"),
    *("lightning", "litgpt", "torchtitan", "nanotron", "prime"),
)

# These are loaded only once there is such a subject, or a run with the keys of such a framework.
ON_NEED: dict[str, tuple[type | str, ...]] = {
    "agreement.accelerate": ("accelerate",),
    "agreement.deepspeed": ("deepspeed", "accelerate"),
    "checkpoint.resuming": (Checkpoint,),
    "data.datasets": ("yolo-data", "llamafactory-data"),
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
    "schema.frameworks": _WITH_KNOWN_KEYS,
    "schema.keys": _WITH_KNOWN_KEYS,
    "schema.parser": _WITH_KNOWN_KEYS,
    "schema.spelling": _WITH_KNOWN_KEYS,
    "schema.strangers": _WITH_KNOWN_KEYS,
    "schema.values": _WITH_KNOWN_KEYS,
    "shell.dialect": (Script,),
    "shell.lines": (Script,),
    "shell.processes": (Script,),
    "shell.variables": (Script,),
}
