"""Drawing on the pads in JupyterLab, with a real browser and mouse: `make test-browser`.

With PAD_PICTURE set to a path, the first pad is photographed for the README.
"""

import os
import secrets
import shutil
import socket
import statistics
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

CELLS = [
    """import time
from bsnn_lib import BSNNPlus
from bsnn_lib.progress import progress
from bsnn_lib.study.pad.blocks import BlocksPad
from bsnn_lib.study.pad.teaching import TeachingPad
from bsnn_lib.study.protocol import Study
study = Study()
model, victim = study.fitted(study.bsnn()), study.victim(0)""",
    "BlocksPad(model, victim).show(study, 'blocks', '')",
    "TeachingPad(BSNNPlus(random_state=0)).show(study, 'teaching', '')",
    "for _ in range(3):\n    for _ in progress(range(20), 'counting'): time.sleep(0.1)",
]
TURN = np.linspace(0, 1, 25)
THREE = [
    [
        *zip(0.46 + 0.19 * np.sin(4.3 * TURN - 1), 0.32 - 0.16 * np.cos(4.3 * TURN - 1), strict=True),
        *zip(0.46 + 0.24 * np.sin(4.4 * TURN - 0.1), 0.67 - 0.19 * np.cos(4.4 * TURN - 0.1), strict=True),
    ]
]
SEVEN = [[(0.25, 0.2), (0.75, 0.2), (0.45, 0.85)]]
CROSS = [[(0.2, 0.2), (0.8, 0.8)], [(0.8, 0.2), (0.2, 0.8)]]
# For each request, the milliseconds from the reader's move until its panels are in the page.
STOPWATCH = """pad => {
    pad.waits = [];
    let since;
    for (const kind of ["pointerdown", "pointermove", "input"])
        pad.addEventListener(kind, event => { if (event.buttons !== 0) since = performance.now() }, true);
    pad.watch?.disconnect();
    pad.watch = new MutationObserver(() => pad.waits.push(performance.now() - since));
    pad.watch.observe(pad.querySelector(".panels"), {childList: true});
}"""
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    folder, token = tmp_path_factory.mktemp("lab"), secrets.token_hex()
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELLS)), metadata=kernel)
    nbformat.write(notebook, folder / "pads.ipynb")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", f"--port={port}", "--port-retries=0"]
    options += ["--LabApp.extension_manager=readonly", "--LabApp.news_url="]
    options += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    own = {f"JUPYTER{name}_DIR": str(folder / name) for name in ("_CONFIG", "_DATA", "LAB_SETTINGS", "LAB_WORKSPACES")}
    environment = os.environ | own | {"JUPYTER_TOKEN": token, "TQDM_DISABLE": ""}
    with subprocess.Popen([sys.executable, "-m", "jupyterlab", *options], cwd=folder, env=environment) as lab:
        while lab.poll() is None and not list(folder.glob("_DATA/runtime/jpserver-*.json")):
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}/", token
        lab.terminate()


@pytest.fixture(scope="module")
def page(address):
    (root, token), outside = address, []
    chromium = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])
        sharpness = 1.5 if "PAD_PICTURE" in os.environ else 1
        page = browser.new_page(viewport={"width": 1180, "height": 1500}, device_scale_factor=sharpness)
        page.route(
            lambda url: not url.startswith(root), lambda route: (outside.append(route.request.url), route.abort())
        )
        page.goto(f"{root}lab/tree/pads.ipynb?token={token}")
        page.get_by_text("| Idle").wait_for(timeout=120_000)
        page.keyboard.press("Control+b")  # Close the side bar.
        page.get_by_role("menuitem", name="Run", exact=True).click()
        page.locator(".lm-Menu").get_by_text("Run All Cells", exact=True).click()
        failure = page.get_by_text("Traceback")
        page.get_by_text("counting: ").or_(failure).first.wait_for(timeout=300_000)
        assert failure.all_inner_texts() == []
        expect(page.locator(".jp-InputPrompt").nth(3)).to_have_text("[4]:")
        yield page
        browser.close()
    assert outside == []


def settled(pad):
    expect(pad.locator(".panels")).to_have_attribute("aria-busy", "false")


def draw(pad, strokes, scale=1.0, wait=False):
    pad.get_by_role("button", name="Clear").click()
    box, mouse = pad.locator("canvas").bounding_box(), pad.page.mouse
    for stroke in strokes:
        points = scale * np.array(stroke) * box["width"] + (box["x"], box["y"])
        mouse.move(*points[0].tolist())
        mouse.down()
        for point in points[1:]:
            mouse.move(*point.tolist(), steps=1 if wait else 3)
            if wait:
                settled(pad)
        mouse.up()
    settled(pad)


def test_a_finished_progress_bar_leaves_no_red_strip(page):
    outputs = page.locator(".jp-CodeCell").nth(3).locator(".jp-OutputArea")
    assert outputs.inner_text().strip() == ""
    assert outputs.bounding_box()["height"] < 30  # Three bars leave one blank line.
    assert page.locator("[data-mime-type='application/vnd.jupyter.stderr']").count() == 0


def test_a_drawn_digit_passes_through_the_blocks(page):
    pad = page.locator(".bsnn-pad").first
    expect(pad).to_contain_text("Second look: 5")
    for strokes, digit in (SEVEN, 7), (THREE, 3):
        draw(pad, strokes)
        expect(pad).to_contain_text(f"Second look: {digit}")
    expect(pad).to_contain_text("An ordinary CNN reads 3")
    pad.get_by_role("slider").fill("1")
    expect(pad).to_contain_text("An ordinary CNN reads 6")
    if picture := os.environ.get("PAD_PICTURE"):
        pad.screenshot(path=Path(picture))


def test_symbols_are_taught_by_drawing_them(page):
    pad, name = page.locator(".bsnn-pad").last, "<b>叉</b>"
    draw(pad, CROSS)
    pad.get_by_role("button", name="Teach").click()
    settled(pad)
    expect(pad.get_by_role("status")).to_have_text("Give the symbol a name first.")
    pad.get_by_role("textbox").fill(name)  # The refused drawing is still there.
    pad.get_by_role("button", name="Teach").click()
    for strokes, label in (SEVEN, "add"), (THREE, "three"):
        draw(pad, strokes)
        pad.get_by_role("textbox").clear()
        pad.get_by_role("textbox").press_sequentially(f"{label}\n")  # Outside a field, a and dd are JupyterLab's keys.
    draw(pad, CROSS, scale=0.7)
    expect(pad.locator("strong")).to_have_text([f"Answer: {name}", name, "add", "three"])
    pad.get_by_role("button", name="Forget").first.click()
    expect(pad.locator("strong")).to_have_text(["Unfamiliar", "add", "three"])
    pad.get_by_role("button", name="Undo").click()
    expect(pad).to_contain_text(f"Answer: {name}")


@pytest.mark.parametrize(("which", "perturbation"), [(0, "0"), (0, "1"), (1, None)])
def test_an_answer_takes_under_200_ms(which, perturbation, page):
    """This holds on two cores that have no other work."""
    pad = page.locator(".bsnn-pad").nth(which)
    if perturbation:
        pad.get_by_role("slider").fill(perturbation)
    draw(pad, SEVEN)
    pad.evaluate(STOPWATCH)
    draw(pad, THREE, wait=True)
    waits = pad.evaluate("pad => pad.waits")
    assert pad.locator(".bar").count() > 0 and len(waits) >= len(THREE[0])
    print(f"{len(waits)} answers: median {statistics.median(waits):.0f} ms, slowest {max(waits):.0f} ms")
    assert statistics.quantiles(waits, n=10)[-1] < 200
