"""Regenerates preflight/catalog/schemas/*.csv from the frameworks' releases. See docs/schemas.md."""

import argparse
import csv
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import hugging_face
import others
import releases
from classes import Keys

TABLES = Path(__file__).parents[2] / "preflight" / "catalog" / "schemas"

Scopes = dict[str, Keys]


@dataclass(frozen=True)
class Package:
    read: Callable[[dict[str, str]], Scopes]
    files: str  # a pattern for the paths that `read` needs
    oldest: str = ""
    patches: int = 1000  # one release is read of each minor version, or of each run of this many patches
    commits: tuple[str, ...] = ()  # for a project that is used from a clone, oldest first


PACKAGES = {
    "transformers": Package(
        hugging_face.transformers, r"transformers/(training_args(_seq2seq)?|trainer_utils)\.py", "4.36"
    ),
    "trl": Package(hugging_face.trl, r"trl/(scripts/\w+|.*_config|(commands/cli_)?utils)\.py", "0.12"),
    "llamafactory": Package(
        hugging_face.llamafactory, r"llamafactory/(hparams/\w+|data/template|extras/constants)\.py", "0.8", 1
    ),
    "axolotl": Package(
        hugging_face.axolotl,
        r"axolotl/(utils/schemas/.*|core/(builders/\w+|trainer_builder)|integrations/\w+/(\w*args|__init__|plugin|config))\.py",
        "0.8",
    ),
    "accelerate": Package(
        hugging_face.accelerate, r"accelerate/(commands/(launch|config/config_args)|utils/dataclasses)\.py", "0.30"
    ),
    "deepspeed": Package(
        others.deepspeed,
        r"deepspeed/(?!inference|ops|module_inject|compression|elasticity)(__init__|.*(config|constants)\w*)\.py",
        "0.14",
    ),
    "ultralytics": Package(
        others.ultralytics, r"ultralytics/(yolo/)?(cfg/(__init__\.py|default\.yaml)|engine/trainer\.py)", "8.0.120", 40
    ),
    "lightning": Package(others.lightning, r"(lightning/pytorch|pytorch_lightning)/trainer/trainer\.py", "1.9"),
    "litgpt": Package(others.litgpt, r"litgpt/(args|pretrain|types|finetune/\w+)\.py", "0.2", 4),
    "torchtitan": Package(others.torchtitan, r"torchtitan/(config_manager|config/job_config)\.py", "0.1", 1),
    "nanotron": Package(
        others.nanotron,
        r"src/nanotron/config/\w+\.py",
        commits=("5e128fcc", "c721f4f9", "fdd51518", "37cc8b0c", "7bc99232"),
    ),
    "zeroband": Package(
        others.zeroband,
        r"src/zeroband/(train|config|data|checkpoint|diloco|optimizers(/\w+)?)\.py",
        commits=("155f83c", "36d1d356", "d958229", "de5b9317"),
    ),
}


def read_releases(name: str, cache: Path, clone: Path | None) -> Iterator[tuple[str, Scopes]]:
    package = PACKAGES[name]
    if clone:
        for commit in package.commits:
            yield releases.day_of(clone, commit), package.read(releases.committed(clone, commit, package.files))
        return
    for version in releases.chosen(name, package.oldest, lambda each: (*each[:2], (*each, 0)[2] // package.patches)):
        if sources := releases.sources(releases.download(name, version, cache), package.files):
            yield version, package.read(sources)


def rows(read: dict[str, Scopes]) -> Iterator[tuple[str, ...]]:
    """A row says what a key takes through an unbroken run of releases. Scopes that agree share it."""
    versions = list(read)
    present: dict[tuple[str, str, str], list[int]] = defaultdict(list)
    for index, scopes in enumerate(read.values()):
        for scope, keys in scopes.items():
            for key, takes in keys.items():
                for each in takes or {"<any>"}:
                    present[key, scope, each].append(index)
    runs: dict[tuple[str, int, int, str], list[str]] = defaultdict(list)
    for (key, scope, each), indexes in sorted(present.items()):
        for _, pairs in groupby(enumerate(indexes), lambda pair: pair[1] - pair[0]):
            run = [index for _, index in pairs]
            runs[key, run[0], run[-1], scope].append(each)
    shared: dict[tuple[str, int, int, str], list[str]] = defaultdict(list)
    for (key, first, last, scope), takes in sorted(runs.items()):
        shared[key, first, last, " ".join(takes)].append(scope)
    yield "key", "scopes", "takes", "first", "last"
    yield "", "", " ".join(versions), "", ""
    for (key, first, last, takes), scopes in shared.items():
        # An open end keeps a new release from touching every row.
        yield (
            key,
            " ".join(scopes),
            takes,
            versions[first] if first else "",
            "" if last == len(versions) - 1 else versions[last],
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packages", nargs="*", metavar="PACKAGE", help=f"of {', '.join(PACKAGES)}")
    parser.add_argument("--cache", type=Path, default=Path(".venv/releases"), help="where downloads are kept")
    parser.add_argument("--clone", type=Path, help="the git repository of a package that is read by commit")
    given = parser.parse_args()
    for name in given.packages or [name for name, package in PACKAGES.items() if not package.commits]:
        if name not in PACKAGES:
            parser.error(f"{name} has no table")
        if bool(PACKAGES[name].commits) != bool(given.clone):
            parser.error(f"{name} {'takes no' if given.clone else 'needs'} --clone")
        read = dict(read_releases(name, given.cache, given.clone))
        with open(TABLES / f"{name}.csv", "w", encoding="utf-8", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows(rows(read))
        print(f"{name}: {len(read)} releases, {next(iter(read))} to {next(reversed(read))}", flush=True)


if __name__ == "__main__":
    main()
