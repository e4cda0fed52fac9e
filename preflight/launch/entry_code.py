"""The few literals of a trainer's own Python file that settle a fact. The file is parsed, never run."""

import ast
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache

from preflight.core.document import Computed, Document, Node
from preflight.core.fact import Fact
from preflight.core.lazy import regex
from preflight.core.records import dataclass, field, replace
from preflight.core.span import Source, Span
from preflight.sources.python_code import syntax_tree

_WORTH_PARSING = regex(r"environ\b|putenv|enable_cudnn_sdp|sdpa?_kernel|hydra|ultralytics|attn_implementation")
# Such a file may import torch too, for its data loader.
_ON_JAX = regex(r"(?m)^(?:import|from) (flax|optax|haiku|equinox)\b")
_BACKEND = "attn_implementation"
_YOLO_CLASSES = regex(r"YOLO\w*|RTDETR")
_LONGEST_CHAIN = 10
_MOST_LOOKUPS = 20_000  # a name may stand for a list of names, each of which does too
_CONDITIONS = (ast.If, ast.IfExp, ast.Try, ast.While, ast.For, ast.Match)


@dataclass(frozen=True)
class Setting:
    name: str
    value: Node
    if_unset: bool  # by `setdefault`


@dataclass(eq=False)
class EntryCode:
    source: Source
    variables: list[Setting] = field(default_factory=list)
    cudnn_attention: Fact[bool] = field(default_factory=Fact.unknown)
    attention: list[object] = field(default_factory=list)  # each value that it gives `attn_implementation`
    hydra: dict[str, Node] | None = None  # the arguments of `@hydra.main`
    yolo_runs: list[Document] = field(default_factory=list)  # the arguments of each `.train(...)`, as flags
    doubt: str = ""  # why the command may start another file


def read_entry_code(document: Document) -> EntryCode:
    return _read(document.source.name, document.source.text)


@lru_cache(maxsize=16)  # many scripts start the same file
def _read(name: str, text: str) -> EntryCode:
    code = EntryCode(Source(name, text))
    if "jax" in text and (library := _ON_JAX.search(text)):
        code.cudnn_attention = Fact(False, "derived", Span(code.source, *library.span()))
    if _WORTH_PARSING.search(text):
        if (tree := syntax_tree(text)) is None:
            return EntryCode(code.source)
        try:
            _Reader(code, tree).read()
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return EntryCode(code.source)
    return code


class _Reader:
    def __init__(self, code: EntryCode, tree: ast.Module) -> None:
        self.code, self.tree = code, tree
        self.lookups = 0
        self.backends: list[ast.expr] = []
        self.declared: ast.expr | None = None
        self.is_ascii = code.source.text.isascii()
        nodes = list(ast.walk(tree))
        stored = Counter(node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
        stored.update(node.arg for node in nodes if isinstance(node, ast.arg))
        # A name that is given a value once stands for that value.
        self.bound = {
            target.id: node.value
            for node in nodes
            if isinstance(node, ast.Assign)
            for target in node.targets
            if isinstance(target, ast.Name) and stored[target.id] == 1
        }

    def read(self) -> None:
        for node, doubt in self._walk(self.tree, ""):
            if isinstance(node, ast.Assign):
                for target in node.targets:
                    if isinstance(target, ast.Subscript) and _name(target.value).endswith("environ"):
                        self._variable(target.slice, node.value, doubt)
                    elif isinstance(target, ast.Attribute) and target.attr.lstrip("_") == _BACKEND:
                        self.backends.append(node.value)  # on the model's config
            elif isinstance(node, ast.Call):
                self._call(node, doubt)
            elif isinstance(node, ast.AnnAssign) and _name(node.target) == _BACKEND:
                self.declared = node.value
        self._attention()

    def _attention(self) -> None:
        """Literals, and the default of the script's own argument wherever that is passed on."""
        default = self.declared
        if isinstance(default, ast.Call):  # `field(default=...)`
            default = next((each.value for each in default.keywords if each.arg == "default"), None)
        for node in self.backends:
            is_argument = isinstance(node, ast.Attribute) and node.attr == _BACKEND
            self.code.attention.append(self._value(default if default and is_argument else node).value)

    def _walk(self, node: ast.AST, doubt: str) -> Iterator[tuple[ast.AST, str]]:
        """In the order of the text, each with why it may not run."""
        yield node, doubt
        is_main = isinstance(node, ast.If) and "__name__" in ast.dump(node.test)
        is_other_function = isinstance(node, ast.FunctionDef) and node.name not in ("main", "train")
        if not doubt and ((isinstance(node, _CONDITIONS) and not is_main) or is_other_function):
            doubt = f"{self.code.source.name} may not reach that line"
        for child in ast.iter_child_nodes(node):
            yield from self._walk(child, doubt)

    def _call(self, call: ast.Call, doubt: str) -> None:
        name, arguments = _name(call.func), call.args
        keywords = {keyword.arg: keyword.value for keyword in call.keywords}
        self.backends += [keywords[_BACKEND]] if _BACKEND in keywords else []
        if name.endswith(("environ.setdefault", "os.putenv")) and len(arguments) == 2:
            self._variable(arguments[0], arguments[1], doubt, if_unset=name.endswith("setdefault"))
        elif name.endswith("environ.update"):
            for key, value in self._keywords(call.keywords + [ast.keyword(None, each) for each in arguments]).items():
                self.code.variables += [Setting(key, replace(value, doubt=doubt), False)] if key != "**" else []
        elif name.endswith("enable_cudnn_sdp") and (given := [*arguments, *keywords.values()]):
            self._cudnn(self._value(given[0]).value, call)
        elif name.endswith("sdp_kernel") and "enable_cudnn" in keywords:
            self._cudnn(self._value(keywords["enable_cudnn"]).value, call)
        elif (
            name.endswith("sdpa_kernel")
            and arguments
            and "SDPBackend" in (listed := ast.dump(self._meant(arguments[0])))
        ):
            self._cudnn("CUDNN" in listed, call)
        elif name in ("hydra.main", "hydra_runner"):
            positional = dict(zip(("config_path", "config_name"), map(self._value, arguments), strict=False))
            self.code.hydra = positional | self._keywords(call.keywords)
        elif (
            isinstance(call.func, ast.Attribute)
            and call.func.attr == "train"
            and "ultralytics" in self.code.source.text
        ):
            self._yolo(call, call.func.value)

    def _variable(self, name: ast.expr, value: ast.expr, doubt: str, *, if_unset: bool = False) -> None:
        if isinstance(key := self._value(name).value, str):
            self.code.variables.append(Setting(key, replace(self._value(value), doubt=doubt), if_unset))

    def _cudnn(self, enabled: object, call: ast.Call) -> None:
        """Code that can switch it off has dealt with it, under whatever condition."""
        if self.code.cudnn_attention.get(True):
            key = _name(call.func).rpartition(".")[2]
            known = isinstance(enabled, bool)
            self.code.cudnn_attention = Fact(bool(enabled), "written" if known else None, self._place(call), key)

    def _yolo(self, call: ast.Call, receiver: ast.expr) -> None:
        made = self._meant(receiver)
        for _ in range(_LONGEST_CHAIN):  # `model = model.to(device)` leads back to itself
            if isinstance(made, ast.Call) and isinstance(made.func, ast.Attribute) and made.func.attr in ("load", "to"):
                made = self._meant(made.func.value)
        is_yolo = isinstance(made, ast.Call) and _YOLO_CLASSES.fullmatch(_name(made.func).rpartition(".")[2])
        keys = self._keywords(call.keywords)
        if not (is_yolo or {"data", "imgsz"} & keys.keys()):  # torch's own `model.train()`
            return
        if is_yolo and isinstance(made, ast.Call):
            named = [*made.args[:1], *(keyword.value for keyword in made.keywords if keyword.arg == "model")]
            keys = ({"model": self._value(named[0])} if named else {}) | keys
        keys.setdefault("model", Node(Computed("the model"), self._place(receiver)))
        keys["mode"] = Node("train", self._place(call))
        self.code.yolo_runs.append(Document(self.code.source, "flags", Node(keys, self._place(call))))

    def _keywords(self, keywords: list[ast.keyword]) -> dict[str, Node]:
        """Those of a `**` that cannot be read stand under the key `**`."""
        found: dict[str, Node] = {}
        for keyword in keywords:
            meant = self._meant(keyword.value)
            if keyword.arg is not None:
                found[keyword.arg] = self._value(keyword.value)
            elif isinstance(meant, ast.Call) and _name(meant.func) == "dict" and not meant.args:
                found |= self._keywords(meant.keywords)
            elif isinstance(meant, ast.Dict):
                names = [
                    key.value if isinstance(key, ast.Constant) and isinstance(key.value, str) else None
                    for key in meant.keys
                ]
                pairs = zip(names, meant.values, strict=True)
                found |= {name or "**": self._value(value) for name, value in pairs}
            else:
                found["**"] = self._value(keyword.value)
        return found

    def _meant(self, node: ast.expr) -> ast.expr:
        self.lookups += 1
        if self.lookups > _MOST_LOOKUPS:
            raise RecursionError
        return self.bound.get(node.id, node) if isinstance(node, ast.Name) else node

    def _value(self, node: ast.expr) -> Node:
        node, place = self._meant(node), self._place(self._meant(node))
        if isinstance(node, ast.List | ast.Tuple):
            return Node([self._value(item) for item in node.elts], place)
        try:
            value = ast.literal_eval(node)
        except (ValueError, TypeError):
            value = ...
        return Node(value if isinstance(value, str | int | float | None) else Computed(place.text), place)

    def _place(self, node: ast.expr) -> Span:
        source = self.code.source

        def offset(line: int, column: int) -> int:  # ast counts columns in bytes
            if self.is_ascii:
                return source.line_start(line) + column
            return source.line_start(line) + len(source.line(line).encode()[:column].decode(errors="ignore"))

        end = offset(node.end_lineno or node.lineno, node.end_col_offset or 0)
        return Span(source, offset(node.lineno, node.col_offset), end)


def _name(node: ast.expr) -> str:
    if isinstance(node, ast.Attribute):
        return f"{_name(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""
