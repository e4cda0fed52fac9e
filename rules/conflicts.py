"""Tables of settings that a framework refuses together."""

import re
from collections.abc import Iterable

from preflight import Fact, Finding, Findings
from preflight.core.keys import Keys
from preflight.core.lazy import dataclass

_OFF = r"false|none|no|0|0\.0|\[\]|\{\}|"


@dataclass(frozen=True)
class Setting:
    """It holds when the key's value, in lower case, matches in full."""

    key: str
    pattern: str
    default: str = "none"

    def read(self, keys: Keys) -> Fact[str]:
        return keys.get(self.key, lambda raw: str(raw).lower(), self.default)


def on(key: str) -> Setting:
    return Setting(key, rf"(?!({_OFF})$).*")


def off(key: str) -> Setting:
    return Setting(key, _OFF)


@dataclass(frozen=True)
class Conflict:
    settings: tuple[Setting, ...]  # the one to change comes first
    message: str
    help: str


def conflicts(keys: Keys, table: Iterable[Conflict]) -> Findings:
    """A value that only running could tell makes no conflict."""
    for conflict in table:
        facts = []
        for setting in conflict.settings:
            fact = setting.read(keys)
            if not fact.known or not re.fullmatch(setting.pattern, fact.value, re.DOTALL):
                break
            facts.append(fact)
        else:
            yield Finding(conflict.message, at=facts, help=conflict.help)
