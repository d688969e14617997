"""The report, as text and in a real browser that has no network."""

import base64
import io
import json
import os
import shutil
import subprocess
from urllib.parse import unquote

import nbformat
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output
from PIL import Image

from bsnn_lib.study.running.report import write_report

BROWSER = shutil.which("chromium") or shutil.which("google-chrome")
LABEL = '<b id="label">"&'
# The report allows no script, so a page around it does the measuring.
FRAME = """<iframe src="report.html" style="width: {width}px; height: 700px; border: 0" onload="
const page = this.contentDocument, box = selector => page.querySelector(selector).getBoundingClientRect();
const folded = box('details').height;
page.querySelector('summary').click();
this.contentWindow.scrollTo(0, 1e6);
document.body.textContent = JSON.stringify({{
  width: page.documentElement.scrollWidth, unfolds: box('details').height > folded,
  stacked: box('mfrac > :first-child').bottom <= box('mfrac > :last-child').top,
  picture: page.querySelector('img').naturalWidth, row: box('tbody tr').height,
  contents: ['nav', '#to-contents'].some(name => box(name).height > 0 && box(name).top >= 0 && box(name).top < 700),
}})"></iframe>"""


def shown(data, **metadata):
    return new_code_cell("first = 1\nsecond = 2", outputs=[new_output("display_data", data, metadata=metadata)])


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder, png = tmp_path_factory.mktemp("a run"), io.BytesIO()
    Image.new("L", (900, 900)).save(png, "png")
    table = pd.DataFrame("12.34 ± 0.56", [LABEL], range(20))
    notebooks = {
        "00_first": [
            new_markdown_cell("Details"),
            new_markdown_cell("# One minute", metadata={"tags": ["front"]}),
            new_markdown_cell("[a](01_second.ipynb#The-maths), [b](07_table1_mnist.ipynb), [c](../docs/api.md)"),
        ],
        "01_second": [
            new_markdown_cell("# Second\n\n## The maths\n\n$a_1 < b_2$ and\n\n$$\\frac{x}{y}$$\n\n[d](00_first.ipynb)"),
            shown({"text/html": table.to_html()}),
            shown({"text/markdown": f"{LABEL} and $\\text{{{LABEL}}}$ and $x^$"}),
            shown({"text/plain": LABEL}),
            shown(
                {"image/png": base64.b64encode(png.getvalue()).decode()},
                **{"figure": "f 1", "image/png": {"alt": LABEL}},
            ),
        ],
    }
    for name in "notebooks", "figures":
        (folder / name).mkdir()
    (folder / "figures" / "f 1.png").write_bytes(png.getvalue())
    for name, cells in notebooks.items():
        nbformat.write(new_notebook(cells=cells), folder / "notebooks" / f"{name}.ipynb")
    return write_report(folder, "quick")


def test_the_front_comes_first_and_text_stays_text(report):
    page = BeautifulSoup(report.read_text("utf-8"), "html.parser")
    assert page.text.index("One minute") < page.text.rindex("Contents") < page.text.index("Details")
    assert not page.select("script, link, #label") and page.text.count(LABEL) >= 3
    assert page.select_one("figure[id='figure-f 1'] img")["alt"] == LABEL
    assert page.math.text == "a1<b2"


def test_every_link_leads_somewhere(report):
    page = BeautifulSoup(report.read_text("utf-8"), "html.parser")
    links = {link.text: unquote(link["href"]) for link in page.select("a")}
    assert {"a", "b", "c", "d", "full size"} <= links.keys()
    for link in links.values():
        assert page.find(id=link[1:]) if link.startswith("#") else (report.parent / link).is_file()


@pytest.mark.skipif(not BROWSER, reason="needs Chromium or Chrome")
@pytest.mark.parametrize("width", [390, 1300])
def test_a_browser_shows_it_offline(report, width, tmp_path):
    frame = report.with_name("frame.html")
    frame.write_text(FRAME.format(width=width))
    options = ["--headless", "--dump-dom", "--allow-file-access-from-files", f"--user-data-dir={tmp_path}"]
    options += ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND", "--disable-background-networking"]
    options += ["--no-sandbox"] if os.geteuid() == 0 else []  # The sandbox refuses to run as root.
    dom = subprocess.run([BROWSER, *options, frame.as_uri()], capture_output=True, check=True, timeout=120).stdout
    seen = json.loads(BeautifulSoup(dom, "html.parser").body.text)
    assert seen["width"] <= width and seen["row"] < 80 and seen["picture"] == 900
    assert seen["unfolds"] and seen["stacked"] and seen["contents"]
