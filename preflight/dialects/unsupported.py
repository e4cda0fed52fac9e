"""Frameworks that have no dialect. Their files look like others, but those others' defaults would be wrong."""

from preflight.core.document import Document

# A file is the framework's when it has one key of each group. The first match wins.
SIGNATURES = (
    ("LLaMA-Factory", (("stage",), ("template",), ("model_name_or_path",))),
    ("Axolotl", (("base_model",), ("datasets", "pretraining_dataset", "micro_batch_size"))),
    ("LLaMA-Factory", (("model_name_or_path", "model"), ("finetuning_type", "cutoff_len", "dist_config"))),
    ("Ultralytics", (("lr0", "imgsz"), ("lrf", "task", "mode", "weights"))),
    ("DeepSpeed", (("zero_optimization",),)),
)


def framework_of(document: Document) -> str | None:
    matches = (name for name, groups in SIGNATURES if all(document.has(*group) for group in groups))
    return next(matches, None)
