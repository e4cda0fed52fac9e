"""The rule pack, a module or a package a family, installed as `preflight_rules`. See docs/writing-a-rule.md."""
