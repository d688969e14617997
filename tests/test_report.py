"""The report of the stored notebooks, served on its own and in a real browser, and one of awkward text."""

import json
import os
import shutil
import subprocess
import threading
from functools import cache, partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urldefrag, urljoin
from urllib.request import ProxyHandler, build_opener

import nbformat
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from bsnn_lib.study.running.report.pages import write_report
from bsnn_lib.study.running.shipped import NOTEBOOKS, PUBLISHED_RESULTS

BROWSER = shutil.which("chromium") or shutil.which("google-chrome")
LABEL = '<b id="label">"&'
# The report allows no script, so a page around it does the measuring.
FRAME = """<iframe src="report.html" style="width: {width}px; height: 700px; border: 0" onload="
const page = this.contentDocument, all = selector => [...page.querySelectorAll(selector)];
const box = selector => page.querySelector(selector).getBoundingClientRect();
const folded = box('.optional').height;
page.querySelector('.all-code').click();
this.contentWindow.scrollTo(0, 1e7);
document.body.textContent = JSON.stringify({{
  width: page.documentElement.scrollWidth, unfolds: folded == 0 && box('.optional').height > 0,
  stacked: box('mfrac > :first-child').bottom <= box('mfrac > :last-child').top,
  apart: box('.number').left - page.querySelector('.number').previousSibling.getBoundingClientRect().right,
  cut: all('table').filter(table => table.scrollWidth > table.clientWidth + 1).map(table => table.innerText),
  blank: all('img').filter(picture => !picture.naturalWidth).map(picture => picture.src),
  contents: ['nav', '#to-contents'].some(name => box(name).height > 0 && box(name).top >= 0 && box(name).top < 700),
}})"></iframe>"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The address of a report whose folder alone is served, below a path as on GitHub Pages; and that folder."""
    root = tmp_path_factory.mktemp("served")
    folder = shutil.copytree(PUBLISHED_RESULTS, root / "a study", ignore=shutil.ignore_patterns("quick"))
    (folder / "notebooks").mkdir()
    for notebook in NOTEBOOKS.glob("*.ipynb"):
        shutil.copy(notebook, folder / "notebooks")
    write_report(folder, "quick")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=root)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/a%20study/", folder
        server.shutdown()


def test_every_link_leads_to_a_file_and_a_place_inside_the_folder(site):
    @cache
    def fetched(address):
        with build_opener(ProxyHandler({})).open(address) as response:
            return BeautifulSoup(response.read(), "html.parser") if address.endswith(".html") else None

    home, pages, lost = site[0], [site[0] + "report.html"], []
    for page in pages:
        for link in (tag.get("href") or tag["src"] for tag in fetched(page).select("a, img")):
            if not link.startswith(("https://", "http://", "data:")):
                address, part = urldefrag(urljoin(page, link))
                assert address.startswith(home) and "\\" not in link
                target = fetched(address)
                lost += [(page, link)] * bool(part and not target.find(id=unquote(part)))
                pages += [address] * (target is not None and address not in pages)
    assert not lost
    assert {home + "project/docs/api.md.html", home + "project/bsnn_lib/models/bsnn/fusion.py.html"} < set(pages)


@pytest.mark.skipif(not BROWSER, reason="needs Chromium or Chrome")
@pytest.mark.parametrize("width", [390, 1280])
def test_a_browser_shows_all_of_it_offline(site, width, tmp_path):
    frame = site[1] / "frame.html"
    frame.write_text(FRAME.format(width=width))
    options = ["--headless", "--dump-dom", "--allow-file-access-from-files", f"--user-data-dir={tmp_path}"]
    options += ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND", "--disable-background-networking"]
    options += ["--no-sandbox"] if os.geteuid() == 0 else []  # The sandbox refuses to run as root.
    dom = subprocess.run([BROWSER, *options, frame.as_uri()], capture_output=True, check=True, timeout=180).stdout
    seen = json.loads(BeautifulSoup(dom, "html.parser").body.text)
    assert seen["width"] <= width and not seen["cut"] and not seen["blank"]
    assert seen["unfolds"] and seen["stacked"] and seen["contents"] and seen["apart"] > 10


def report_of(folder, *cells):
    (folder / "notebooks").mkdir()
    nbformat.write(new_notebook(cells=list(cells)), folder / "notebooks" / "mine.ipynb")
    return BeautifulSoup(write_report(folder, "quick").read_text("utf-8"), "html.parser")


def shown(data, **metadata):
    return new_code_cell("first = 1", outputs=[new_output("display_data", data, metadata=metadata)])


def test_text_stays_text_and_a_private_file_stays_private(tmp_path):
    page = report_of(
        tmp_path,
        new_markdown_cell("$a_1 < b_2$, [a](../.gitignore), [b](../docs/../pyproject.toml), [c](../../private.txt)"),
        shown({"text/html": pd.DataFrame(LABEL, [LABEL], [LABEL] * 5).to_html()}),
        shown({"text/markdown": f"{LABEL} and $\\text{{{LABEL}}}$ and $x^$"}),
        shown({"text/plain": LABEL}),
        shown({"image/png": ""}, **{"figure": "f 1", "image/png": {"alt": LABEL}}),
    )
    assert not page.select("script, link, #label") and page.text.count(LABEL) >= 4
    assert page.select_one("figure[id='figure-f 1'] img")["alt"] == page.select_one("td")["data-name"] == LABEL
    assert page.math.text == "a1<b2"
    assert not {"a", "b", "c"} & {link.text for link in page.select("a")}


def test_a_table_links_to_its_csv_and_latex_and_a_figure_to_its_pdf(tmp_path):
    (tmp_path / "figures").mkdir()
    (tmp_path / "figures" / "f.pdf").touch()
    (tmp_path / "fusion.csv").write_text("pathway,error (%)\nlayer_1,12.3456")
    figure = shown({"image/png": ""}, **{"figure": "f", "image/png": {"alt": "Words"}})
    page = report_of(tmp_path, shown({}, table="fusion"), figure)
    files = {link.text: (tmp_path / link["href"]).read_text() for link in page.select(".files a, figcaption a")}
    assert files.keys() == {"CSV", "LaTeX", "published CSV", "PDF"}
    assert r"layer\_1 & 12.35" in files["LaTeX"] and page.figcaption.text.split()[0] == "Words."
