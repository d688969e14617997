"""report.html: the executed notebooks as one page, without their code."""

import re
from pathlib import Path

import nbformat
from nbconvert import HTMLExporter

from bsnn_lib.atomic import write


def write_report(folder: Path, profile: str) -> Path:
    contents, cells = [], []
    for path in sorted((folder / "notebooks").glob("[!.]*.ipynb")):
        notebook = nbformat.read(path, as_version=4)
        title = next((cell.source for cell in notebook.cells if cell.source.startswith("# ")), path.stem)
        contents.append(f"- [{title.splitlines()[0].removeprefix('# ')}](#{path.stem})")
        link = f'<hr id="{path.stem}">\n\n[Contents](#contents) · [This notebook, with its code](notebooks/{path.name})'
        cells.append(nbformat.v4.new_markdown_cell(link))
        for cell in notebook.cells:
            if cell.cell_type == "markdown" or cell.get("outputs"):
                cell.source = re.sub(r"\]\((\w+)\.ipynb\)", r"](#\1)", cell.source)  # links between notebooks
                cell.id = f"cell-{len(cells)}"  # unique across the notebooks
                cells.append(cell)
    heading = f"The BSNN study, {profile} profile"
    front = nbformat.v4.new_markdown_cell(f'<h1 id="contents">{heading}</h1>\n\n' + "\n".join(contents))
    exporter = HTMLExporter(exclude_input=True, exclude_output_prompt=True, exclude_anchor_links=True)
    page, _ = exporter.from_notebook_node(
        nbformat.v4.new_notebook(cells=[front, *cells]), {"metadata": {"name": heading}}
    )
    write(folder / "report.html", page.encode())
    return folder / "report.html"
