"""Installs the last commit outside the checkout, in each way and on each Python, and puts it to work.

    python scripts/install_matrix.py python3.10=2.3.0 python3.13=2.13.0

Each argument is an interpreter and, if wanted, a version of torch to try it with. On each, preflight is installed from
a wheel and from a git URL, and on the first also with its dependencies at their lower bounds. torch is large, so
its environments are kept for the next run if --work names a folder.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import tomli

ROOT = Path(__file__).resolve().parent.parent

_FILES = {
    "preflight.toml": 'target = "node.toml"\nignore = ["checkpoint-storage-ephemeral"]\n'
    '[[overrides]]\npaths = [".env"]\ntarget = "M4 Max 64GB"\n',
    "node.toml": 'memory = "512 GiB"\n[[gpus]]\nname = "L4"\n',
    ".gitignore": "/runs/\n",
    "job/.env": "PYTORCH_MPS_HIGH_WATERMARK_RATIO=0.6\n",
    "job/sft.yaml": "model_name_or_path: meta-llama/Llama-2-7b-hf\nper_device_train_batch_size: 8\n"
    "learning_rat: 2.0e-5\nnum_train_epochs: 1\noutput_dir: out\nbf16: true\nmax_length: 2048\n",
    "job/train.sh": "#!/bin/bash\ntrl sft --config job/sft.yaml\n",
    "trainer.py": "import preflight\nprint(preflight.check(this_process=True).entries)\n",
}
_IS_TYPED = "import preflight, pathlib; print((pathlib.Path(preflight.__file__).parent / 'py.typed').exists())"


class FailedError(Exception):
    pass


def run(*command: str | Path, cwd: Path | None = None, code: int = 0, says: str = "", stdin: str = "") -> str:
    env = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")}
    env["PATH"] = os.pathsep.join(filter(None, (os.path.dirname(command[0]), env["PATH"])))
    done = subprocess.run(command, cwd=cwd, env=env, input=stdin, capture_output=True, text=True)
    output = done.stdout + done.stderr
    if done.returncode != code or says not in output or "Traceback" in output or "the rule itself failed" in output:
        wanted = f"wanted exit {code} and {says!r}, got exit {done.returncode}"
        raise FailedError(f"{' '.join(map(str, command))}: {wanted}\n{output[-3000:]}")
    return done.stdout


def put_to_work(programs: Path, *, has_torch: bool) -> None:
    """Between them, these use every dependency and each kind of data file."""
    preflight, python = programs / "preflight", programs / "python"
    with tempfile.TemporaryDirectory() as name:
        cwd = Path(name)
        for file, text in _FILES.items():
            (cwd / file).parent.mkdir(exist_ok=True)
            (cwd / file).write_text(text)
        shutil.copy(ROOT / "fixtures/tiny/tiny.toml", cwd)
        found = json.loads(run(preflight, "check", "--format=json", cwd=cwd, code=1))["findings"]
        if missing := {"mps-watermark-pair", "unknown-key"} - {each["rule"] for each in found}:
            raise FailedError(f"not found: {missing}, among {[each['rule'] for each in found]}")
        run(preflight, "show", "job/train.sh", cwd=cwd, says="model.params")
        run(preflight, "check", "--format=sarif", "job", cwd=cwd, code=1, says='"ruleId"')
        run(preflight, "check", "--stdin-filename=tiny.toml", cwd=cwd, code=1, stdin="[a", says="tiny.toml:1:2")
        run(preflight, "check", "job/.env", "--diff", cwd=cwd, code=1, says="+PYTORCH_MPS_LOW_WATERMARK_RATIO")
        run(preflight, "estimate", "job/sft.yaml", "--target=8xH100", cwd=cwd, says="6,738,415,616")
        run(preflight, "machine", cwd=cwd, says="cpus")
        run(preflight, "explain", "mps-no-cap", cwd=cwd, says="Sources:")
        run(python, "trainer.py", "--config", "tiny.toml", cwd=cwd, says="tiny.toml")
        run(python, "-c", _IS_TYPED, cwd=cwd, says="True")
        code, says = (0, "step 3/3") if has_torch else (2, "pip install torch")
        run(preflight, "dry-run", "tiny.toml", "--timeout=300", cwd=cwd, code=code, says=says)


def lower_bounds() -> list[str]:
    dependencies = tomli.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    return [dependency.replace(">=", "==") for dependency in dependencies]


def cases(python: str, torch: str, wheel: Path, url: str, *, is_oldest: bool) -> Iterator[tuple[str, str, list[str]]]:
    """Each with its name, its environment's name and what to install there."""
    version = ".".join(re.findall(r"\d+", run(python, "--version"))[:2])
    sources = {"wheel": str(wheel), "git": url}
    for kind, source in sources.items():
        yield f"{version}, {kind}, no torch", f"{version}-{kind}", [source]
    if is_oldest:  # an old release has no wheel for a newer Python
        yield f"{version}, wheel, lower bounds", f"{version}-lowest", [str(wheel), *lower_bounds()]
    for kind, source in (sources | {"wheel": f"{wheel}[torch]"}).items() if torch else ():
        yield f"{version}, {kind}, torch {torch}", f"{version}-torch", [source, f"torch=={torch}"]


def try_all(arguments: list[str], work: Path) -> bool:
    shutil.rmtree(work / "wheels", ignore_errors=True)
    url = f"git+{ROOT.as_uri()}@{run('git', 'rev-parse', 'HEAD', cwd=ROOT).strip()}"
    print(url, flush=True)
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", work / "wheels", url)
    (wheel,) = (work / "wheels").glob("*.whl")
    passed = True
    for number, (python, _, torch) in enumerate(argument.partition("=") for argument in arguments):
        for name, folder, wanted in cases(python, torch, wheel, url, is_oldest=number == 0):
            has_torch, programs = folder.endswith("-torch"), work / folder / "bin"
            try:
                run(python, "-m", "venv", *([] if has_torch else ["--clear"]), work / folder)
                run(programs / "pip", "uninstall", "--yes", "train-preflight")
                run(programs / "pip", "install", *wanted)
                put_to_work(programs, has_torch=has_torch)
                print(f"ok      {name}", flush=True)
            except FailedError as error:
                print(f"FAILED  {name}: {error}", flush=True)
                passed = False
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pythons", metavar="PYTHON[=TORCH]", nargs="+", help="the oldest first")
    parser.add_argument("--work", type=Path, help="keep the environments in this folder")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(0 if try_all(given.pythons, (given.work or Path(temporary)).resolve()) else 1)


if __name__ == "__main__":
    main()
