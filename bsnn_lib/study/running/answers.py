"""The answer that opens each notebook: a template in notebooks/answers, filled in from the published results."""

from collections.abc import Iterator
from pathlib import Path

import nbformat
import pandas as pd
from jinja2 import Environment, StrictUndefined, TemplateError

from bsnn_lib.atomic import write
from bsnn_lib.study.layout import wide, with_interval
from bsnn_lib.study.running.manifest import read_manifest
from bsnn_lib.study.running.shipped import NOTEBOOKS, PUBLISHED_RESULTS, published

TAG = "answer"


def row(name: str, *first: object, **named: object) -> dict:
    """The one row of a published table that has these values in its first columns, and in the named ones."""
    table = published(name)
    for column, value in (dict(zip(table.columns, first, strict=False)) | named).items():
        table = table[table[column] == value]
    if len(table) != 1:
        raise ValueError(f"{name}.csv has {len(table)} rows with {first or named}, not one")
    return table.iloc[0].to_dict()


def plus_minus(cells: dict, value: str = "mean") -> str:
    return with_interval(pd.DataFrame([cells]), value).iloc[0]


def figure(name: str, caption: str) -> str:
    if not (PUBLISHED_RESULTS / "figures" / f"{name}.png").exists():
        raise ValueError(f"no figure {name} is published")
    return f"![{' '.join(caption.split())}](../results/published/figures/{name}.png)"


def given(holds: bool, words: str) -> str:
    """Words that are true only as long as the numbers bear them out."""
    if not holds:
        raise ValueError(f"the published results no longer bear out {words!r}")
    return words


def template_of(notebook: Path) -> Path:
    return notebook.with_name("answers") / f"{notebook.stem[:2]}.md"


def answer_of(notebook: Path) -> str:
    environment = Environment(undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.globals |= {"table": published, "row": row, "figure": figure, "given": given}
    environment.globals |= {"wide": wide, "with_interval": with_interval}
    environment.filters |= {"pm": plus_minus, "f": lambda number, places=1: f"{number:,.{places}f}"}
    try:
        text = environment.from_string(template_of(notebook).read_text(encoding="utf-8")).render().strip()
    except (TemplateError, ValueError, KeyError, OSError) as error:
        raise ValueError(f"{template_of(notebook)} needs rewriting: {error}") from error
    made = read_manifest(PUBLISHED_RESULTS).get("notebooks", {}).get(notebook.stem)
    link = "[published run](../docs/reproducing.md#the-published-results)"
    return f"{text}\n\n*From the {link}, at commit {made['commit'][:7]}.*" if made else text


def write_answers() -> Iterator[str]:
    """Make each notebook's second cell its answer."""
    for path in sorted(NOTEBOOKS.glob("*.ipynb")):
        if template_of(path).exists():
            notebook, text = nbformat.read(path, as_version=4), answer_of(path)
            if TAG not in notebook.cells[1].metadata.get("tags", []):
                notebook.cells.insert(1, nbformat.v4.new_markdown_cell(id=TAG, metadata={"tags": [TAG]}))
            if notebook.cells[1].source != text:
                notebook.cells[1].source = text
                write(path, (nbformat.writes(notebook) + "\n").encode())
                yield f"Rewrote the answer of {path.name}"
