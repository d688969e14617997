"""Markdown as HTML, with its maths as MathML, and tables that can be read on a narrow screen."""

import re
from collections.abc import Callable
from html import escape, unescape
from xml.etree.ElementTree import tostring

from bs4 import BeautifulSoup
from latex2mathml.converter import convert_to_element
from mistune import HTMLRenderer
from mistune.util import striptags
from nbconvert.filters.markdown_mistune import MarkdownWithMath

TAG = re.compile(r"\\tag\{([^{}]*)\}")
LONG_WORD = 30  # characters, which leave a phone no room for another column
NARROW = 3  # columns that fit a phone


def slug(heading: str) -> str:
    """The same for a heading, and for JupyterLab's and GitHub's links to it."""
    return re.sub(r"\W+", "-", re.sub(r"[^\w\s-]", "", heading.lower())).strip("-")


def sentence(text: str) -> str:
    return text if text.endswith((".", "?", "!")) else f"{text}."


class Prose(HTMLRenderer):
    """One document's renderer. `lead` says where a link goes in the report, if anywhere. HTML is shown as text."""

    def __init__(self, lead: Callable[[str], str | None], prefix: str = "") -> None:
        super().__init__(escape=True)
        self.lead, self.prefix = lead, prefix

    def html(self, markdown: str) -> str:
        return labelled(MarkdownWithMath(self).render(markdown))

    def heading(self, text: str, level: int, **attrs: object) -> str:
        return super().heading(text, level, id=self.prefix + slug(unescape(striptags(text))))

    def paragraph(self, text: str) -> str:
        return text if text.startswith("<figure") else super().paragraph(text)

    def link(self, text: str, url: str, title: str | None = None) -> str:
        target = self.lead(url)
        return super().link(text, target, title) if target else text

    def image(self, text: str, url: str, title: str | None = None) -> str:
        target = self.lead(url)
        if not target:
            return text
        pdf = url.endswith(".png") and self.lead(url.removesuffix("png") + "pdf")
        links = self.link("Full size", url) + (f' · <a href="{escape(pdf)}">PDF</a>' if pdf else "")
        return f"<figure>{super().image(text, target)}<figcaption>{sentence(text)} {links}</figcaption></figure>"

    def inline_math(self, body: str, display: str = "inline") -> str:
        try:
            formula = convert_to_element(body, display=display)
        except Exception:  # latex2mathml's errors share no base class, and a slip in TeX must not cost the report.
            return f"<code>${escape(body)}$</code>"
        # Its own `convert` would unescape everything, and so let \text{<b>} through as HTML.
        return tostring(formula, encoding="unicode").replace("&amp;#x", "&#x")

    def block_math(self, body: str) -> str:
        number = "".join(f'<span class="number">({escape(tag)})</span>' for tag in TAG.findall(body))
        return f'<span class="equation"><span>{self.inline_math(TAG.sub("", body), "block")}</span>{number}</span>'

    def latex_environment(self, name: str, body: str) -> str:
        return self.block_math(rf"\begin{{{name}}}{body}\end{{{name}}}")


def labelled(html: str) -> str:
    """Give each cell of a wide table its column's name, so that a narrow screen can show a row as a short list."""
    if "<table" not in html:
        return html
    page = BeautifulSoup(html, "html.parser")
    for style in page.select("style"):
        style.decompose()
    for table in page.select("table"):
        heads = [
            [cell.text.strip() for cell in row.select("th") for _ in range(int(str(cell.get("colspan", "1"))))]
            for row in table.select("thead tr")
        ]
        names = [": ".join(filter(None, column)) for column in zip(*heads, strict=False)]
        if len(names) > NARROW or any(len(word) > LONG_WORD for word in table.get_text(" ").split()):
            table["class"] = " ".join([*table.get_attribute_list("class"), "wide"])
        above: list[str] = []
        for row in table.select("tbody tr"):
            # pandas leaves out the headings that a row shares with the one above.
            headings = [cell.text for cell in row.select("th")]
            above = above[: len(names) - len(row.select("th, td"))] + headings
            row["data-name"] = ", ".join(above)
            for cell, name in zip(row.select("td")[::-1], names[::-1], strict=False):
                cell["data-name"] = name
    return str(page).replace("± ", "±\N{NO-BREAK SPACE}")
