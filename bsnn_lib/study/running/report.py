"""report.html: the executed notebooks as one page, which needs no network and runs no script."""

import os
from html import escape
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit
from xml.etree.ElementTree import tostring

import nbformat
from jinja2 import Environment, FileSystemLoader
from latex2mathml.converter import convert_to_element
from mistune import HTMLRenderer
from mistune.util import striptags
from nbconvert.filters import strip_ansi
from nbconvert.filters.markdown_mistune import MarkdownWithMath
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name

from bsnn_lib.atomic import write
from bsnn_lib.study.running.shipped import NOTEBOOKS


class Prose(HTMLRenderer):
    """One notebook's Markdown, with its maths as MathML and its links redirected. Any HTML in it is shown as text."""

    def __init__(self, notebook: str, folder: Path) -> None:
        super().__init__(escape=True)
        self.notebook, self.folder = notebook, folder

    def heading(self, text: str, level: int, **attrs: object) -> str:
        return super().heading(text, level, id=f"{self.notebook}-{escape(striptags(text)).replace(' ', '-')}")

    def link(self, text: str, url: str, title: str | None = None) -> str:
        parts = urlsplit(url)
        if parts.scheme or parts.netloc:
            return super().link(text, url, title)
        target = (NOTEBOOKS / (unquote(parts.path) or f"{self.notebook}.ipynb")).resolve()
        if target.suffix == ".ipynb" and (self.folder / "notebooks" / target.name).exists():
            return super().link(text, f"#{target.stem}-{parts.fragment}".removesuffix("-"), title)
        path = quote(os.path.relpath(target, self.folder.resolve()))
        return super().link(text, f"{path}#{parts.fragment}".removesuffix("#"), title) if target.exists() else text

    def inline_math(self, body: str, display: str = "inline") -> str:
        try:
            formula = convert_to_element(body, display=display)
        except Exception:  # latex2mathml's errors share no base class, and a slip in TeX must not cost the report.
            return f"<code>${escape(body)}$</code>"
        # Its own `convert` would unescape everything, and so let \text{<b>} through as HTML.
        return tostring(formula, encoding="unicode").replace("&amp;#x", "&#x")

    def block_math(self, body: str) -> str:
        return f'<span class="wide">{self.inline_math(body, "block")}</span>'

    def latex_environment(self, name: str, body: str) -> str:
        return self.block_math(rf"\begin{{{name}}}{body}\end{{{name}}}")


def write_report(folder: Path, profile: str) -> Path:
    """Gather `folder`/notebooks into one page. The first notebook's cells that are tagged "front" open it."""
    notebooks = []
    for path in sorted((folder / "notebooks").glob("[!.]*.ipynb")):
        cells = nbformat.read(path, as_version=4).cells
        titles = [cell.source for cell in cells if cell.cell_type == "markdown" and cell.source.startswith("# ")]
        front = [cell for cell in cells if "front" in cell.metadata.get("tags", [])]
        notebooks.append(
            {
                "name": path.stem,
                "title": titles[0].splitlines()[0].removeprefix("# ") if titles else path.stem,
                "front": front,
                "rest": [cell for cell in cells if cell not in front],
                "markdown": MarkdownWithMath(Prose(path.stem, folder)).render,
            }
        )
    colours, python = HtmlFormatter(), get_lexer_by_name("python")
    environment = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True)
    environment.filters |= {"strip_ansi": strip_ansi, "highlight": lambda code: highlight(code, python, colours)}
    template = environment.get_template("report.html.jinja")
    page = template.render(notebooks=notebooks, profile=profile, code_style=colours.get_style_defs(".highlight"))
    write(folder / "report.html", page.encode(errors="replace"))
    return folder / "report.html"
