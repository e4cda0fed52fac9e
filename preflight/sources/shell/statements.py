"""What a script is made of."""

from preflight.core.records import dataclass
from preflight.sources.shell.lexer import RawWord, Simple


@dataclass(frozen=True, slots=True)
class Block:
    statements: "tuple[Statement, ...]"


@dataclass(frozen=True, slots=True)
class Subshell:
    body: "Statement"
    in_background: bool = False


@dataclass(frozen=True, slots=True)
class Chain:
    """`a && b || c`: each link is its operator and its statement."""

    first: "Statement"
    links: "tuple[tuple[str, Statement], ...]"


@dataclass(frozen=True, slots=True)
class Negation:
    body: "Statement"


@dataclass(frozen=True, slots=True)
class If:
    branches: "tuple[tuple[Statement, Statement], ...]"  # a condition and its body
    otherwise: "Statement"


@dataclass(frozen=True, slots=True)
class Case:
    subject: RawWord
    branches: "tuple[tuple[tuple[RawWord, ...], Statement], ...]"  # patterns and their body


@dataclass(frozen=True, slots=True)
class For:
    name: RawWord
    values: tuple[RawWord, ...] | None  # None for the script's arguments
    body: "Statement"


@dataclass(frozen=True, slots=True)
class While:
    condition: "Statement"
    body: "Statement"
    step: "Statement" = Block(())  # of `for ((;;))`, which `continue` does not skip


@dataclass(frozen=True, slots=True)
class Arithmetic:
    expression: RawWord


@dataclass(frozen=True, slots=True)
class Function:
    name: str
    body: "Statement"


Statement = Simple | Block | Subshell | Chain | Negation | If | Case | For | While | Arithmetic | Function
