"""Regenerate preflight/catalog/architectures.csv from the wheels of transformers. Nothing is imported from them.

    for v in $(seq -f 4.%g 28 57) $(seq -f 5.%g 0 27); do pip download --no-deps -d wheels "transformers==$v.*"; done
    python scripts/architectures.py wheels

A row holds every name that any of these releases has, so a name that it lacks is one that none of them has.
"""

import csv
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from zipfile import ZipFile

TABLE = Path(__file__).parent.parent / "preflight" / "catalog" / "architectures.csv"
BACKENDS = {"flash": r"flash_attn(_2)?", "sdpa": "sdpa", "flex": "flex_attn"}

_LANGUAGE_MODELS = re.compile(
    r"^MODEL_FOR_(?:CAUSAL_LM|MASKED_LM|SEQ_TO_SEQ_CAUSAL_LM|IMAGE_TEXT_TO_TEXT)_MAPPING_NAMES = (.*?)^\)", re.M | re.S
)
_CONFIGURATION = re.compile(r"transformers/models/(?:deprecated/)?(\w+)/configuration_\1\.py")
_CLASS = re.compile(r"\nclass (\w+)\(([^)]*)\):")
_CHILD = re.compile(r"self\.(\w+)(?:: [^=\n]+)? = ([^\n]*\([^\n]*)")
_NO_MODULE = re.compile(
    r"(nn\.(Parameter|Buffer)|torch\.(?!nn)\w+|math\.\w+|getattr|int|float|len|max|min|tuple|list)\("
)
_BUILDS_ANOTHER = re.compile(r"Auto(Model\w*|Backbone)\._?from_config|load_backbone|\nfrom \.\.\w+\.modeling_")

Release = tuple[int, ...]


@dataclass
class Architecture:
    releases: list[Release] = field(default_factory=list)
    backends: dict[str, list[Release]] = field(default_factory=lambda: defaultdict(list))
    projections: dict[str, None] = field(default_factory=dict)  # in the order of the source
    modules: set[str] = field(default_factory=set)
    classes: set[str] = field(default_factory=set)
    layers: dict[str, None] = field(default_factory=dict)
    holds_another: bool = False

    def read(self, release: Release, source: str) -> None:
        self.releases.append(release)
        self.holds_another |= bool(_BUILDS_ANOTHER.search(source))
        for backend, flag in BACKENDS.items():
            if re.search(f"_supports_{flag}(: bool)? = True", source):
                self.backends[backend].append(release)
        parts = _CLASS.split(source)
        for name, bases, body in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
            if "Output" not in bases or "def forward" in body:
                self.classes.add(name)
            for child, built in _CHILD.findall(body):
                if re.search(r"Attention|MLP|Dense|FeedForward|(Decoder|Encoder)Layer", name) and re.match(
                    r"[\w.]*(Linear|Conv1D)\(", built
                ):
                    self.projections[child] = None
                elif not _NO_MODULE.match(built):
                    self.modules.add(child)
        if not self.layers:
            listed = " ".join(re.findall(r"_no_split_modules = \[(.*?)\]", source, re.S))
            self.layers = dict.fromkeys(re.findall(r'"(\w+)"', listed))


def sources(wheel: Path) -> Iterator[tuple[str, str, bool]]:
    """Each model type, its modelling code, and whether it is a language model."""
    with ZipFile(wheel) as archive:
        names = set(archive.namelist())
        auto = archive.read("transformers/models/auto/modeling_auto.py").decode()
        wanted = set(re.findall(r'\(\s*"([\w-]+)",', " ".join(_LANGUAGE_MODELS.findall(auto))))
        for name in filter(_CONFIGURATION.fullmatch, names):
            if (code := name.replace("configuration_", "modeling_")) in names:
                source = archive.read(code).decode()
                for kind in re.findall(r'\n    model_type(?:: str)? = "([\w-]+)"', archive.read(name).decode()):
                    yield kind, source, kind in wanted


def row(kind: str, found: Architecture, releases: list[Release]) -> dict[str, str]:
    def since(having: list[Release]) -> str:
        """0 for as long as the type has been seen."""
        return ".".join(map(str, min(having))) if min(having) > releases[0] else "0"

    cells = {"type": kind, "since": since(found.releases)}
    cells |= {backend: since(found.backends[backend]) if found.backends[backend] else "" for backend in BACKENDS}
    if found.holds_another and not kind.endswith("_text"):  # its parts may be any other model's
        return cells
    # Most of a model's classes begin alike, and that beginning is written as `~`.
    stems = [name.removesuffix("PreTrainedModel") for name in sorted(found.classes) if name.endswith("PreTrainedModel")]
    prefix = min(stems, key=len, default="")
    classes = sorted(re.sub(f"^{prefix}", "~", name) if prefix else name for name in found.classes)
    return cells | {
        "prefix": prefix,
        "layers": " ".join(name for name in found.layers if name in found.classes),
        "projections": " ".join(found.projections),
        "modules": " ".join(sorted(found.modules - found.projections.keys())),
        "classes": " ".join(name for name in classes if not re.search(r"For[A-Z]|PreTrainedModel$", name)),
    }


def main(folder: str) -> None:
    wheels = {tuple(map(int, path.name.split("-")[1].split(".")[:2])): path for path in Path(folder).glob("*.whl")}
    found: dict[str, Architecture] = defaultdict(Architecture)
    languages = set()
    for release in sorted(wheels, reverse=True):
        for kind, source, is_language_model in sources(wheels[release]):
            if is_language_model:
                languages.add(kind)
            if kind in languages:
                found[kind].read(release, source)
    with TABLE.open("w", encoding="utf-8", newline="") as file:
        columns = ["type", "since", *BACKENDS, "prefix", "layers", "projections", "modules", "classes"]
        writer = csv.DictWriter(file, columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows(row(kind, found[kind], sorted(wheels)) for kind in sorted(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
