"""The keys that dataclasses, pydantic models and signatures declare, read without running them."""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator

# Each dotted key with what it takes: kinds such as `<int>`, and choices. preflight/catalog/schemas explains the kinds.
Keys = dict[str, set[str]]

_KINDS = {
    **dict.fromkeys(("int", "PositiveInt", "NonNegativeInt"), "<int>"),
    **dict.fromkeys(("float", "PositiveFloat"), "<float>"),
    **dict.fromkeys(("str", "Path"), "<str>"),
    **dict.fromkeys(("dict", "Dict"), "<dict>"),
    "bool": "<bool>",
}
_LISTS = ("list", "List", "tuple", "Tuple", "Sequence", "Iterable", "conlist")


def name_of(node: ast.AST | None) -> str:
    """`b` of `b`, `a.b`, `b[x]` and `b(x)`."""
    if isinstance(node, ast.Call | ast.Subscript):
        return name_of(node.func if isinstance(node, ast.Call) else node.value)
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def texts(node: ast.AST | None) -> list[str]:
    """Every string below a node."""
    constants = (each.value for each in ast.walk(node) if isinstance(each, ast.Constant)) if node else ()
    return [each for each in constants if isinstance(each, str)]


def keyword(call: ast.AST | None, name: str) -> ast.expr | None:
    return next((each.value for each in getattr(call, "keywords", ()) if each.arg == name), None)


def union(tables: Iterable[Keys]) -> Keys:
    keys: Keys = defaultdict(set)
    for table in tables:
        for key, takes in table.items():
            keys[key] |= takes
    return dict(keys)


def untyped(names: Iterable[str]) -> Keys:
    return {name: {"<any>"} for name in names}


def _members(node: ast.expr) -> list[ast.expr]:
    return node.elts if isinstance(node, ast.Tuple | ast.List) else [node]


def _choices(values: Iterable[ast.expr]) -> set[str]:
    """A choice that is not a plain word or number leaves the key open."""
    found = [each.value if isinstance(each, ast.Constant) else "" for each in values]
    words = {"<bool>" if isinstance(each, bool) else str(each) for each in found if each is not None}
    return {word if word and " " not in word else "<any>" for word in words}


class Code:
    """Some files of one release. A name is looked up in all of them, so they must not use it for two things."""

    def __init__(self, sources: dict[str, str]) -> None:
        self.files = {path: ast.parse(text) for path, text in sorted(sources.items()) if path.endswith(".py")}
        self.classes: dict[str, ast.ClassDef] = {}
        self.assigned: dict[str, ast.expr] = {}
        for node in (node for tree in self.files.values() for node in tree.body):
            if isinstance(node, ast.ClassDef):
                self.classes.setdefault(node.name, node)
            elif isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
                self.assigned.setdefault(node.targets[0].id, node.value)
            elif isinstance(node, ast.AnnAssign) and name_of(node.annotation) == "TypeAlias" and node.value:
                self.assigned.setdefault(name_of(node.target), node.value)

    def walk(self, path_part: str = "") -> Iterator[ast.AST]:
        return (node for path, tree in self.files.items() if path_part in path for node in ast.walk(tree))

    def calls(self, name: str, path_part: str = "") -> Iterator[ast.Call]:
        return (node for node in self.walk(path_part) if isinstance(node, ast.Call) and name_of(node) == name)

    def functions(self, name: str, path_part: str = "") -> Iterator[ast.FunctionDef]:
        return (node for node in self.walk(path_part) if isinstance(node, ast.FunctionDef) and node.name == name)

    def fields(self, name: str, within: tuple[str, ...] = ()) -> Keys:
        """Those of a class and of its bases. A base from another package adds none."""
        if name not in self.classes or name in within:
            return {}
        keys: Keys = {}
        for base in reversed(self.classes[name].bases):
            keys |= self.fields(name_of(base), (*within, name))
        for line in self.classes[name].body:
            if isinstance(line, ast.AnnAssign) and not name_of(line.target).startswith("_"):
                keys |= self._field(line, (*within, name))
        return keys

    def parameters(self, function: ast.FunctionDef) -> Keys:
        arguments = (*function.args.args, *function.args.kwonlyargs)
        return union(self.typed(each.arg, each.annotation) for each in arguments if each.arg != "self")

    def typed(self, key: str, annotation: ast.expr | None, within: tuple[str, ...] = ()) -> Keys:
        """One key, and those below it where it is a section."""
        name = name_of(annotation)
        inner = _members(annotation.slice) if isinstance(annotation, ast.Subscript) else []
        if isinstance(annotation, ast.Constant) and annotation.value is None:
            return {key: set()}
        if isinstance(annotation, ast.BinOp):
            return union(self.typed(key, each, within) for each in (annotation.left, annotation.right))
        if name in ("Optional", "Union", "Annotated"):
            return union(self.typed(key, each, within) for each in (inner[:1] if name == "Annotated" else inner))
        if name == "Literal":
            return {key: _choices(inner)}
        if name in _LISTS:
            items = self.typed(key, inner[0] if inner else None, within)
            return items | {key: {"<list>"} | ({"<section>", "<dict>"} & items[key] if len(items) > 1 else set())}
        if name in _KINDS:
            return {key: {_KINDS[name]}}
        if name in self.classes and any("Enum" in name_of(base) for base in self.classes[name].bases):
            return {key: _choices(line.value for line in self.classes[name].body if isinstance(line, ast.Assign))}
        if below := self.fields(name, within):
            return {key: {"<section>"}} | {f"{key}.{each}": takes for each, takes in below.items()}
        if isinstance(alias := self.assigned.get(name), ast.Subscript | ast.BinOp) and name not in within:
            return self.typed(key, alias, (*within, name))
        return {key: {"<any>"}}

    def _field(self, line: ast.AnnAssign, within: tuple[str, ...]) -> Keys:
        if getattr(keyword(line.value, "init"), "value", True) is False:
            return {}
        names = [name_of(line.target)]
        names += texts(keyword(line.value, "alias")) + texts(keyword(line.value, "validation_alias"))
        metadata = keyword(line.value, "metadata")
        about = (
            {texts(k)[0]: v for k, v in zip(metadata.keys, metadata.values, strict=True) if texts(k)}
            if isinstance(metadata, ast.Dict)
            else {}
        )
        names += [alias.lstrip("-").replace("-", "_") for alias in texts(about.get("aliases"))]
        keys = union(self.typed(name, line.annotation, within) for name in names)
        if isinstance(choices := about.get("choices"), ast.List | ast.Tuple):
            keys |= {name: keys[name] - {"<str>"} | _choices(choices.elts) for name in names}
        return keys


def option(call: ast.Call) -> Keys:
    """The flags of one `add_argument`."""
    choices = keyword(call, "choices")
    kind = _KINDS.get(name_of(keyword(call, "type")), "<any>")
    takes = _choices(choices.elts) if isinstance(choices, ast.List) else {kind}
    flags = [text for each in call.args for text in texts(each) if text.startswith("-")]
    return {flag.lstrip("-").replace("-", "_"): set(takes) for flag in flags}
