"""The rule pack, a module a family, installed as `preflight_rules`. See docs/writing-a-rule.md."""

FAMILIES = (
    "syntax",
    "hardware",
    "mps",
    "memory",
    "overlap",
    "optim",
    "attention",
    "batch",
    "checkpoint",
    "model",
    "dry_run",
)
