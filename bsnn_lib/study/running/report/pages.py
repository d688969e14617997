"""report.html, made of the executed notebooks; and in project/, everything of the project that it leads to."""

import posixpath
import shutil
from functools import partial
from html import escape
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit

import nbformat
from jinja2 import Environment, FileSystemLoader
from nbconvert.filters import strip_ansi
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name

from bsnn_lib.atomic import write
from bsnn_lib.study.layout import latex
from bsnn_lib.study.running.keys import PACKAGE
from bsnn_lib.study.running.report.prose import Prose, labelled, sentence, slug
from bsnn_lib.study.running.shipped import ROOT
from bsnn_lib.study.running.tables import TableError, read_table

# Only these are copied, so that a link in someone's own notebook cannot put a private file online.
PUBLIC = ["bsnn_lib", "docs", "results/published", "tests", "tools"]
PUBLIC += ["README.md", "data/README.md", "CHANGELOG.md", "CITATION.cff", "LICENSE"]
PAGES = (".md", ".py")  # These become pages, and so do folders. Any other file is copied.
REPORT = "report.html"

templates = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True)
templates.filters |= {"strip_ansi": strip_ansi, "labelled": labelled, "sentence": sentence}
templates.filters["highlight"] = lambda code: highlight(code, get_lexer_by_name("python"), HtmlFormatter())
templates.globals["code_style"] = HtmlFormatter().get_style_defs(".highlight")


def _source(name: str) -> Path:
    """A file of the project by its name in a checkout. An installed wheel holds the others inside the package."""
    return (PACKAGE.parent if name.startswith("bsnn_lib") else ROOT) / name


class Site:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.notebooks = {
            path.stem: nbformat.read(path, as_version=4) for path in sorted(folder.glob("notebooks/[!.]*.ipynb"))
        }
        self.waiting: list[str] = []  # every file of the project that has been linked, by its name there

    def place_of(self, name: str) -> str:
        return f"project/{name}" + ".html" * (name.endswith(PAGES) or _source(name).is_dir())

    def lead(self, document: str, page: str, url: str) -> str | None:
        """Where a link in a document of the project leads from its `page` of the report. None: nowhere."""
        parts = urlsplit(url)
        if parts.scheme or parts.netloc:
            return url
        name = posixpath.normpath(posixpath.join(posixpath.dirname(document), unquote(parts.path)))
        name, part = name if parts.path else document, slug(unquote(parts.fragment))
        if name.endswith(".ipynb") and Path(name).stem in self.notebooks:
            place, part = REPORT, f"{Path(name).stem}-{part}".removesuffix("-")
        elif any(map(Path(name).is_relative_to, PUBLIC)) and _source(name).exists():
            place = self.place_of(name)
            self.waiting += [name] * (name not in self.waiting)
        else:
            return None
        path = "" if place == page else posixpath.relpath(f"/{place}", f"/{posixpath.dirname(page)}")
        return f"{quote(path)}#{quote(part)}".removesuffix("#") or "#"

    def table_links(self, name: str) -> dict[str, str]:
        """A table's CSV, and its LaTeX, which is written here unless the notebook has laid it out itself."""
        try:
            table = read_table(self.folder / f"{name}.csv")
        except TableError:
            return {}
        links = {"CSV": quote(f"{name}.csv")}
        if (self.folder / f"{name}.tex").exists():
            links["LaTeX"] = quote(f"{name}.tex")
        elif name != "runs":
            laid_out = table.round(2).set_index(table.columns[0])
            write(
                self.folder / "latex" / f"{name}.tex", latex(laid_out, name.replace("_", " "), f"tab:{name}").encode()
            )
            links["LaTeX"] = quote(f"latex/{name}.tex")
        published = self.lead("", REPORT, f"results/published/{quote(name)}.csv")
        return links | ({"published CSV": published} if published else {})

    def section(self, name: str) -> dict[str, Any]:
        cells = self.notebooks[name].cells
        titles = [cell.source for cell in cells if cell.cell_type == "markdown" and cell.source.startswith("# ")]
        prose = Prose(partial(self.lead, f"notebooks/{name}.ipynb", REPORT), f"{name}-")
        title = titles[0].splitlines()[0].removeprefix("# ") if titles else name
        return {"name": name, "title": title, "cells": cells, "markdown": prose.html}

    def page(self, name: str) -> bytes:
        source, lead = _source(name), partial(self.lead, name, self.place_of(name))
        if source.is_dir():
            files = sorted(path.name for path in source.glob("[!._]*"))
            text = "\n".join(f"- [`{file}`]({quote(source.name)}/{quote(file)})" for file in files)
            body = Prose(lead).html(f"# `{name}`\n\n{text}")
        elif source.suffix == ".md":
            body = Prose(lead).html(source.read_text(encoding="utf-8"))
        elif source.suffix == ".py":
            body = f"<h1>{escape(name)}</h1>{templates.filters['highlight'](source.read_text(encoding='utf-8'))}"
        else:
            return source.read_bytes()
        home = posixpath.relpath(f"/{REPORT}", f"/project/{posixpath.dirname(name)}")
        return templates.get_template("page.html.jinja").render(title=name, body=body, home=home).encode()


def write_report(folder: Path, profile: str) -> Path:
    """Gather `folder`/notebooks into one page, and return it. No link leads out of the folder."""
    site = Site(folder)
    manual = {
        path.read_text(encoding="utf-8").partition("\n")[0].lstrip("# "): site.lead("", REPORT, f"docs/{path.name}")
        for path in sorted(ROOT.glob("docs/*.md"))
    }
    page = templates.get_template("notebooks.html.jinja").render(
        title=f"The BSNN study, {profile} profile",
        notebooks=[site.section(name) for name in site.notebooks],
        manual=manual,
        table_links=site.table_links,
        exists=lambda name: (folder / name).is_file(),
    )
    shutil.rmtree(folder / "project", ignore_errors=True)
    for name in site.waiting:  # The list grows as its pages link to others.
        path = folder / site.place_of(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(site.page(name))
    write(folder / REPORT, page.encode(errors="replace"))
    write(folder / "index.html", f'<!doctype html><meta http-equiv="refresh" content="0; url={REPORT}">'.encode())
    return folder / REPORT
