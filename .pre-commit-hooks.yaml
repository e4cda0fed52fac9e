- id: preflight
  name: preflight
  description: Check ML training configs, launch scripts and .env files for faults that are knowable before launch
  entry: preflight check --hook
  language: python
  # By name, because pre-commit gives .env files no type. preflight passes over what is no training config.
  files: '(?i)(\.(toml|ya?ml|jsonc?|env|(ba|z)?sh|sbatch|slu?rm|pbs)$|(^|/)\.env\.[^/]+$)'
  require_serial: true
  # Without this, pre-commit would hide the warnings of a hook that passed.
  verbose: true
