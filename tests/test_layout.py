"""Data flows one way, so no layer imports from a later one."""

import ast
from pathlib import Path

import pytest

import bsnn_lib

LAYERS = ["datasets", "blocks", "models", "teaching", "study", "cli"]


@pytest.mark.parametrize("layer", LAYERS[:-1])
def test_a_layer_imports_no_later_one(layer):
    trees = [ast.parse(path.read_bytes()) for path in (Path(bsnn_lib.__file__).parent / layer).glob("*.py")]
    modules = {node.module for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)}
    used = {module.split(".")[1] for module in modules if module.startswith("bsnn_lib.")}
    assert layer in used
    assert used.isdisjoint(LAYERS[LAYERS.index(layer) + 1 :])
