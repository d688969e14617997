"""Hashes of code that change when its behaviour can, but not with its comments, docstrings or layout."""

import ast
import hashlib
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import bsnn_lib

_PACKAGE = Path(bsnn_lib.__file__).parent
# Read on import, so that a file edited later is not mistaken for the code that is running.
SOURCES = {
    ".".join(path.relative_to(_PACKAGE.parent).with_suffix("").parts): path.read_text(encoding="utf-8")
    for path in _PACKAGE.rglob("*.py")
}


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _outline(node: object) -> object:
    """A syntax tree as plain data. `ast.dump` would keep the docstrings, and differs between versions of Python."""
    if isinstance(node, list):
        return [_outline(item) for item in node if not _is_docstring(item)]
    if isinstance(node, ast.AST):
        fields = ((name, _outline(value)) for name, value in ast.iter_fields(node))
        return type(node).__name__, [(name, value) for name, value in fields if value not in (None, [])]
    return node


@cache
def source_key(source: str) -> str:
    return hashlib.sha256(ascii(_outline(ast.parse(source))).encode()).hexdigest()


@cache
def imports_of(source: str) -> frozenset[str]:
    """The package's modules that this code imports at its top level."""
    names: set[str] = set()
    for node in ast.parse(source).body:
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            names |= {str(node.module), *(f"{node.module}.{alias.name}" for alias in node.names)}
    public = {getattr(bsnn_lib, name).__module__ for name in bsnn_lib.__all__ if f"bsnn_lib.{name}" in names}
    return frozenset((names | public) & SOURCES.keys())


def with_imports(modules: Iterable[str]) -> list[str]:
    """Those of the modules that are the package's, and all that they import from it."""
    found, waiting = set(), SOURCES.keys() & set(modules)
    while waiting:
        found.add(module := waiting.pop())
        waiting |= imports_of(SOURCES[module]) - found
    return sorted(found)


def constants_of(module: str) -> str:
    """The present values of a module's and its classes' constants, which someone may have patched."""
    names = vars(sys.modules[module])
    values = [value for name, value in names.items() if name.isupper()]
    for kind in names.values():
        if isinstance(kind, type) and kind.__module__ == module:
            values += [value for name, value in vars(kind).items() if not name.startswith("_")]
    return repr([value for value in values if type(value) in (int, float, str, tuple)])
