"""Times preflight beside yamllint, and against itself on ten times the input. Exits with 1 if a goal is missed.

    python benchmarks/speed.py [FOLDER] [--repeats N]

Each pair of commands takes turns, in fresh processes, and the median counts. Goals are judged on wall time, so keep
the machine idle. The goal for a folder holds for real configs, so the generated ones, all short, are only timed.
CPU time and memory are those of all a command's processes.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psutil

MOST_MEGABYTES = 150
GENERATED_FILES = 300
KEYS_OF_A_LARGE_FILE = 2_000
LINES_OF_A_LONG_SCRIPT = 90_000  # 0.8 MB

CONFIG = """\
model_name_or_path: Qwen/Qwen2.5-0.5B
output_dir: runs/{number}
dataset_name: trl-lib/Capybara
learning_rate: {number}.0e-7
lr_scheduler_type: cosine
warmup_steps: 100
num_train_epochs: 1
per_device_train_batch_size: 2
gradient_accumulation_steps: 8
gradient_checkpointing: true
max_length: 1024
bf16: true
use_peft: true
lora_r: 16
lora_alpha: 32
lora_target_modules:
  - q_proj
  - v_proj
logging_steps: 10
save_strategy: steps
save_steps: 500
save_total_limit: 2
seed: {number}
"""

HOME_GROWN = """\
model:
  n_layers: 12
  d_model: 768
  n_heads: 12
  vocab_size: 50304
optimizer:
  name: adamw
  lr: 6.0e-4
  weight_decay: 0.1
data:
  path: data/train.bin
  seq_len: 1024
  num_workers: 2
train:
  batch_size: 16
  max_steps: 20000
  warmup_steps: 500
  precision: bf16
  save_every_steps: 1000
  output_dir: runs/small
"""

Command = Sequence[str | Path]


class Cost(NamedTuple):
    cpu: float
    wall: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.cpu:6.3f} s CPU {self.wall:6.3f} s wall {self.megabytes:4.0f} MB"


class Race(NamedTuple):
    title: str
    ours: Command
    rival: str
    theirs: Command
    most: float | None  # the goal for our time over theirs
    more_turns: int = 1  # a short race is noisier


def cost_of(command: Command, scratch: Path) -> Cost:
    # Both tools run from bytecode, as they do once installed.
    environ = os.environ | {"PYTHONPYCACHEPREFIX": str(scratch / "bytecode"), "PYTHONDONTWRITEBYTECODE": ""}
    start = time.perf_counter()
    with tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors, env=environ, cwd=scratch)
        _, status, usage = os.wait4(process.pid, 0)
        wall, process.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        errors.seek(0)
        complaint = errors.read().decode(errors="replace")
    if process.returncode not in (0, 1) or "Traceback" in complaint:
        sys.exit(f"{command[0]} failed, so its time means nothing:\n{complaint}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(usage.ru_utime + usage.ru_stime, wall, peak / 1e6)


def megabytes_with_workers(command: Command, scratch: Path) -> float:
    """In a turn of its own, since watching takes time. Pages that the processes share count once."""
    peak = 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, cwd=scratch) as process:
        while sys.platform == "linux" and process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(each.memory_full_info().pss for each in (process, *process.children())))
            time.sleep(0.01)
    return peak / 1e6


def meets_goals(race: Race, repeats: int, scratch: Path) -> bool:
    turns = [(cost_of(race.ours, scratch), cost_of(race.theirs, scratch)) for _ in range(repeats * race.more_turns)]
    ours, theirs = (Cost(*map(median, zip(*costs, strict=True))) for costs in zip(*turns, strict=True))
    ours = ours._replace(megabytes=max(ours.megabytes, megabytes_with_workers(race.ours, scratch)))
    is_met = (race.most is None or ours.wall <= race.most * theirs.wall) and ours.megabytes < MOST_MEGABYTES
    print(f"{race.title}\n  {'preflight':<12}{ours}\n  {race.rival:<12}{theirs}")
    print(
        f"  {'ratio':<12}{ours.cpu / theirs.cpu:6.2f}       {ours.wall / theirs.wall:6.2f}   "
        f"goal: {f'{race.most:.2f}, ' if race.most else ''}under {MOST_MEGABYTES} MB: {'met' if is_met else 'MISSED'}",
        flush=True,
    )
    return is_met


def generated_folder(folder: Path) -> Path:
    folder.mkdir()
    for number in range(1, GENERATED_FILES + 1):
        (folder / f"sft_{number}.yaml").write_text(CONFIG.format(number=number))
    return folder


def padded_config(path: Path, keys: int) -> Path:
    padding = "".join(f"  source_{number}: {{path: data/{number}, weight: 0.5}}\n" for number in range(keys // 3))
    path.write_text(CONFIG.format(number=100) + (f"mixture:\n{padding}" if padding else ""))
    return path


def padded_script(path: Path, lines: int) -> Path:
    """Assignments take the most memory for their length."""
    padding = "".join(f"V{number}=1\n" for number in range(lines))
    path.write_text(f"python train.py --lr 1e-4 --batch_size 8\n{padding}")
    return path


def installed(name: str) -> str:
    found = shutil.which(name, path=os.path.dirname(sys.executable)) or shutil.which(name)
    return found or sys.exit(f"{name} is not installed: pip install -e '.[dev]'")


def races(given: Path | None, scratch: Path) -> list[Race]:
    check, lint = (installed("preflight"), "check"), (installed("yamllint"),)
    folder = given.resolve() if given else generated_folder(scratch / "configs")
    for copy in range(10):
        shutil.copytree(folder, scratch / "copies" / str(copy), copy_function=shutil.copyfile)
    one = padded_config(scratch / "sft.yaml", 0)
    (own := scratch / "own.yaml").write_text(HOME_GROWN)
    large = padded_config(scratch / "large.yaml", KEYS_OF_A_LARGE_FILE)
    larger = padded_config(scratch / "larger.yaml", 10 * KEYS_OF_A_LARGE_FILE)
    long = padded_script(scratch / "long.sh", LINES_OF_A_LONG_SCRIPT // 10)
    longer = padded_script(scratch / "longer.sh", LINES_OF_A_LONG_SCRIPT)
    title = f"The folder {given or 'of generated configs'}"
    return [
        Race("One config, against this machine", (*check, one), "yamllint", (*lint, one), 1.5, 8),
        Race("A home-grown config", (*check, own), "yamllint", (*lint, own), 1.5, 8),
        Race(title, (*check, folder), "yamllint", (*lint, folder), 1 / 3 if given else None, 2),
        Race("Ten times the files", (*check, "copies"), "a tenth", (*check, "copies/0"), 11),
        Race("A file ten times the size", (*check, larger), "a tenth", (*check, large), 11),
        Race("A script ten times the size", (*check, longer), "a tenth", (*check, long), 11),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path, help="configs to check, in place of generated ones")
    parser.add_argument("--repeats", type=int, default=5, help="the turns that each command takes")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        all_races = races(arguments.folder, scratch)
        for command in (all_races[1].ours, all_races[1].theirs):  # writes the bytecode, and reads the files once
            cost_of(command, scratch)
        verdicts = [meets_goals(race, arguments.repeats, scratch) for race in all_races]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
