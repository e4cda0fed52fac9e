"""The script that writes the tables, on source of our own."""

import runpy

import pytest

from helpers import ROOT

SOURCE = """
class Mode(str, Enum):
    FAST = "fast"
    SLOW = "slow"

class Offload(BaseModel):
    ratio: float = Field(1.0, alias="share")

class Base:
    steps: int = 1
    _hidden: int = 0

class Config(Base, Elsewhere):
    steps: Optional[float] = None
    mode: Mode | None = None
    side: str = field(default="left", metadata={"choices": ["left", "right"]})
    derived: int = field(init=False)
    offload: list[Offload] = []
    anything: Tokenizer = None
"""


@pytest.fixture
def script(monkeypatch):
    folder = ROOT / "scripts" / "schemas"
    monkeypatch.syspath_prepend(folder)
    return lambda name: runpy.run_path(str(folder / name))


def test_the_keys_of_a_class(script):
    assert script("classes.py")["Code"]({"a.py": SOURCE}).fields("Config") == {
        "steps": {"<float>"},
        "mode": {"fast", "slow"},
        "side": {"left", "right"},
        "offload": {"<list>", "<section>"},
        "offload.ratio": {"<float>"},
        "offload.share": {"<float>"},
        "anything": {"<any>"},
    }


def test_a_row_covers_an_unbroken_run_of_releases(script):
    both = {"kept": {"<int>"}, "back": {"<bool>"}}
    read = {"1.0": {"train": both}, "1.1": {"train": {"kept": {"<int>"}}}, "1.2": {"train": both}}
    assert list(script("__main__.py")["rows"](read))[1:] == [
        ("", "", "1.0 1.1 1.2", "", ""),
        ("back", "train", "<bool>", "", "1.0"),
        ("back", "train", "<bool>", "1.2", ""),
        ("kept", "train", "<int>", "", ""),
    ]
