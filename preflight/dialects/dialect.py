"""What a framework's module declares."""

from collections.abc import Callable

from preflight.core.document import Document
from preflight.core.records import KW_ONLY, dataclass
from preflight.dialects.reader import Reader


@dataclass(frozen=True)
class Loader:
    """The library through which a framework reads YAML."""

    name: str
    interpolates: bool = False  # whether `${other.key}` stands for that key's value


PYYAML = Loader("pyyaml")  # leaves 1e-4 as text
PYYAML_TYPED = Loader("pyyaml-typed")  # PyYAML, then a schema or argparse turns 1e-4 into a number
OMEGACONF = Loader("omegaconf", interpolates=True)
JSONARGPARSE = Loader("jsonargparse", interpolates=True)  # in its OmegaConf mode; otherwise `${...}` would fail anyway


@dataclass(frozen=True)
class Dialect:
    name: str
    recognises: Callable[[Document], bool]  # given a file, or a command's flags
    read: Callable[[Reader], None]
    _: KW_ONLY
    loader: Loader | None = None  # None where it is up to the user's script, or the files are not YAML
    programs: str | None = None  # a pattern for the whole of `Job.program`; a match settles the dialect
    in_order: bool = False  # files and flags apply left to right, rather than every flag over every file
    loose_flags: bool = False  # `--lr` stands for the one key named `lr`, whatever its section
    companion: bool = False  # its files go with a trainer's config, and describe no run by themselves
