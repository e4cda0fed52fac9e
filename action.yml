name: preflight
description: Check ML training configs, launch scripts and .env files, and annotate what is wrong
inputs:
  paths:
    description: Files or folders to check, one a line.
    default: .
  target:
    description: The machine that the runs are for, such as 8xH100, a machine file or none. By default, that of the settings, or else the runner.
    default: ""
  strict:
    description: Whether warnings fail the step, true or false. By default, the settings say.
    default: ""
  args:
    description: More arguments for `preflight check`, one a line, such as --ignore=mps.
    default: ""
  sarif-file:
    description: Also write the findings to this file as SARIF.
    default: ""
  working-directory:
    description: The folder to check from.
    default: .
runs:
  using: composite
  steps:
    - name: Install preflight
      shell: bash
      run: |
        python3 -m venv "$RUNNER_TEMP/preflight"
        "$RUNNER_TEMP/preflight/bin/python" -m pip install --quiet --disable-pip-version-check "$GITHUB_ACTION_PATH"
    - name: Check
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      run: bash "$GITHUB_ACTION_PATH/scripts/action.sh" "$RUNNER_TEMP/preflight/bin/preflight"
      # Through variables, so that no input is ever read as shell code.
      env:
        INPUT_PATHS: ${{ inputs.paths }}
        INPUT_TARGET: ${{ inputs.target }}
        INPUT_STRICT: ${{ inputs.strict }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_SARIF_FILE: ${{ inputs.sarif-file }}
