"""Tables of settings that a framework refuses together."""

import re
from collections.abc import Iterable

from preflight import Fact, Finding, Findings
from preflight.core.keys import Keys
from preflight.core.machine import release
from preflight.core.records import dataclass
from preflight_rules.trainer_keys import glance

ABOVE_ONE = r"[2-9]|[1-9]\d+"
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
    since: str = ""  # the first release that refuses it, where earlier ones run
    before: str = ""  # the first that no longer does

    def holds_in(self, installed: tuple[int, ...]) -> bool:
        return release(self.since) <= installed and not (self.before and release(self.before) <= installed)


def conflicts(keys: Keys, table: Iterable[Conflict], installed: tuple[int, ...] | None = None) -> Findings:
    """A value that only running could tell makes no conflict. One of some releases is a warning unless `installed`."""
    for conflict in table:
        if installed is not None and not conflict.holds_in(installed):
            continue
        facts = []
        for setting in conflict.settings:
            fact = setting.read(keys)
            if not fact.known or not re.fullmatch(setting.pattern, glance(fact, ""), re.DOTALL):
                break
            facts.append(fact)
        else:
            for fact in facts:  # a finding rests on what was assumed for this conflict, and not for the others
                fact.get("")
            bounds = (("from", conflict.since), ("before", conflict.before)) if installed is None else ()
            when = "".join(f", {word} release {bound}" for word, bound in bounds if bound)
            yield Finding(conflict.message + when, at=facts, help=conflict.help, severity="warning" if when else None)
