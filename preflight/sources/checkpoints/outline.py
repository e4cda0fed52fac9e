"""The plain values in a pickle, from its opcodes. Nothing that it names is imported or called."""

import pickletools
import warnings
from itertools import islice
from typing import IO, Any

from preflight.core.records import dataclass, field

MOST_BYTES = 32 * 2**20
MOST_OPCODES = 600_000  # about a second

_LITERALS = frozenset(
    opcode.name for opcode in pickletools.opcodes if opcode.arg and not opcode.stack_before and opcode.stack_after
) - {"GET", "BINGET", "LONG_BINGET", "GLOBAL"}
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_OPAQUE = object()  # what only running the pickle could make


@dataclass(frozen=True)
class Name:
    """A class or a function, without its module."""

    text: object


@dataclass
class Outline:
    value: Any = None
    complete: bool = False  # False for one that is too long, or is no valid pickle
    storages: list[Any] = field(default_factory=list)  # torch's references to tensor data
    states: list[dict[Any, Any]] = field(default_factory=list)  # the attributes of each object


def outline(stream: IO[bytes]) -> Outline:
    """Reads one pickle. The stream is in memory, so that a false length cannot ask for more than there is."""
    walk = _Walk()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about escapes in protocol 0's strings
            for opcode, argument, _ in islice(pickletools.genops(stream), MOST_OPCODES):
                walk.step(opcode, argument)
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError):
        pass
    return walk.found


class _Walk:
    def __init__(self) -> None:
        self.found = Outline()
        self._stack: list[Any] = []
        self._marked: list[list[Any]] = []
        self._memo: dict[int, Any] = {}

    def step(self, opcode: pickletools.OpcodeInfo, argument: Any) -> None:
        name, stack = opcode.name, self._stack
        if name in _LITERALS:
            stack.append(argument)
        elif name.endswith("PUT") or name == "MEMOIZE":
            self._memo[len(self._memo) if argument is None else argument] = stack[-1]
        elif name.endswith("GET"):
            stack.append(self._memo[argument])
        elif name == "MARK":
            self._marked.append(stack)
            self._stack = []
        else:
            result = self._result(name, argument, self._operands(opcode.stack_before))
            self._stack += [result] * len(opcode.stack_after)

    def _operands(self, wanted: list[pickletools.StackObject]) -> list[Any]:
        above_mark: list[Any] = []
        count = len(wanted)
        if pickletools.markobject in wanted:
            above_mark, self._stack = self._stack, self._marked.pop()
            count = wanted.index(pickletools.markobject)
        return [self._stack.pop() for _ in range(count)][::-1] + above_mark

    def _result(self, name: str, argument: Any, operands: list[Any]) -> Any:
        match name, operands:
            case (("TUPLE" | "TUPLE1" | "TUPLE2" | "TUPLE3"), _):
                return tuple(operands)
            case ("EMPTY_DICT", _) | ("REDUCE", [Name("OrderedDict" | "AttributeDict"), ()]):
                return {}
            case (("SETITEM" | "SETITEMS"), [dict() as table, *items]):
                pairs = zip(items[::2], items[1::2], strict=True)
                table.update((key, value) for key, value in pairs if isinstance(key, str | int))
                return table
            case (("EMPTY_LIST" | "LIST"), _):
                return operands
            case (("APPEND" | "APPENDS"), [list() as items, *more]):
                items += more
                return items
            case "GLOBAL", _:
                return Name(argument.rpartition(" ")[2])
            case "STACK_GLOBAL", [_, str() as text]:
                return Name(text)
            case "BINPERSID", [reference]:
                self.found.storages.append(reference)
            case "BUILD", [built, state]:
                self.found.states += [state] if isinstance(state, dict) else []
                return built
            case "STOP", [value]:
                self.found.value, self.found.complete = value, True
        return _CONSTANTS.get(name, _OPAQUE)
