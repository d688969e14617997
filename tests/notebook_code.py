"""Lets a test call the functions that a notebook defines, without running the notebook."""

import ast
from types import SimpleNamespace

import nbformat

from bsnn_lib.study.running.shipped import NOTEBOOKS


def defined_in(name):
    """The notebook's imports, functions, classes and constants."""
    cells = nbformat.read(NOTEBOOKS / f"{name}.ipynb", as_version=4).cells
    code = ast.parse("\n".join(cell.source for cell in cells if cell.cell_type == "code"))
    code.body = [
        node
        for node in code.body
        if isinstance(node, ast.Import | ast.ImportFrom | ast.FunctionDef | ast.ClassDef)
        or (isinstance(node, ast.Assign) and ast.unparse(node.targets[0]).isupper())
    ]
    names = {"__name__": "notebook"}
    exec(compile(code, name, "exec"), names)
    return SimpleNamespace(**names)
