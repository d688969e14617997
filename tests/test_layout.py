"""Data flows one way, so no layer imports from a later one, and no two files import each other."""

import ast
from pathlib import Path

ROOT = Path(__file__).parents[1]
SOURCES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): path.read_text(encoding="utf-8")
    for path in (ROOT / "bsnn_lib").rglob("*.py")
}
LAYERS = ["atomic", "progress", "imaging", "datasets", "models", "teaching", "study", "cli"]
IMPORTS = {
    module: {
        name
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.ImportFrom)
        for name in (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))
        if name in SOURCES
    }
    for module, source in SOURCES.items()
    if module != "bsnn_lib.__init__"
}
PAIRS = [(module, used) for module, imports in IMPORTS.items() for used in imports]


def layer(module):
    return LAYERS.index(module.split(".")[1])


def test_no_layer_imports_a_later_one():
    assert ("bsnn_lib.models.base", "bsnn_lib.datasets.arrays") in PAIRS
    assert [(module, used) for module, used in PAIRS if layer(used) > layer(module)] == []


def test_no_two_files_import_each_other():
    assert [(module, used) for module, used in PAIRS if module in IMPORTS[used]] == []


def test_no_layer_above_the_models_uses_private_names():
    private = [
        (module, node.attr)
        for module in IMPORTS
        for node in ast.walk(ast.parse(SOURCES[module]))
        if layer(module) > LAYERS.index("models") and isinstance(node, ast.Attribute)
        if node.attr.startswith("_") and not node.attr.startswith("__") and ast.unparse(node.value) != "self"
        if node.attr != "_replace"
    ]
    assert private == []
