"""Times a dry run against the same steps without it. Exits with 1 if it costs more than a second extra.

    python benchmarks/dry_run.py [--repeats N]

The two take turns, in fresh processes, and the median of the differences in wall time counts.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

STEPS = "8"
MOST_EXTRA_SECONDS = 1
TRAINERS = Path(__file__).resolve().parent.parent / "fixtures/trainers"
# Each command, and its flag for the number of steps.
COMMANDS = {
    "plain loop": ([TRAINERS / "loop.py"], "--stop-after"),
    "Hugging Face Trainer": (
        [TRAINERS / "hf_trainer.py", "--output_dir", "out", "--use_cpu", "--save_strategy", "no"],
        "--max_steps",
    ),
}


def seconds(*arguments: str | Path) -> float:
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        env = os.environ | {"OMP_NUM_THREADS": "1"}
        subprocess.run([sys.executable, *arguments], cwd=folder, env=env, capture_output=True, check=True)
        return time.perf_counter() - start


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    repeats, missed = parser.parse_args().repeats, False
    dry_run = ["-m", "preflight", "dry-run", "--steps", STEPS, "--", sys.executable]
    for name, (command, limit) in COMMANDS.items():
        pairs = [(seconds(*command, limit, STEPS), seconds(*dry_run, *command, limit, "900")) for _ in range(repeats)]
        alone, watched = map(median, zip(*pairs, strict=True))
        extra = median(second - first for first, second in pairs)
        print(f"{name}: {alone:.2f} s alone, {watched:.2f} s in a dry run, {extra:+.2f} s")
        missed |= extra > MOST_EXTRA_SECONDS
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
