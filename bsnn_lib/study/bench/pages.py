"""Reading a printed page, beside whichever of RapidOCR and Tesseract are installed."""

import os
import shutil
import string
import subprocess
import textwrap
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from bsnn_lib import BSNNPlus, read_page, read_sheet
from bsnn_lib.datasets.pages import photographed, printed, written
from bsnn_lib.study.bench.peers import in_turn
from bsnn_lib.study.transcripts import PASSAGE, edit_error

Reader = Callable[[Path], str]


def ocr_peers(language: str = "eng") -> dict[str, Reader]:
    """Each gets as many threads as we do. The `language` is Tesseract's."""
    threads, peers = torch.get_num_threads(), {}
    if find_spec("rapidocr"):
        from rapidocr import RapidOCR

        engine = RapidOCR(
            params={"Global.log_level": "error", "EngineConfig.onnxruntime.intra_op_num_threads": threads}
        )
        peers["RapidOCR"] = lambda page: "\n".join(engine(page).txts or [])
    if program := shutil.which("tesseract"):
        limited = os.environ | {"OMP_THREAD_LIMIT": str(threads)}
        run = partial(subprocess.check_output, env=limited, stderr=subprocess.DEVNULL, encoding="utf-8")
        peers["Tesseract"] = lambda page: run([program, page, "-", "-l", language])
    return peers


def time_pages(copies: int = 4, repeats: int = 3) -> Iterator[dict[str, str | float]]:
    """BSNNPlus learns five of each letter from a sheet. The peers are pretrained. Spaces do not count as errors."""
    lines, letters = textwrap.wrap(" ".join([PASSAGE] * copies), 56), string.ascii_lowercase
    with TemporaryDirectory() as scratch:
        sheet, page = Path(scratch, "sheet.png"), Path(scratch, "page.png")
        photographed(written([letter * 5 for letter in letters], printed, gap=30), 1).save(sheet)
        sheet.with_suffix(".txt").write_text("\n".join(letters))
        photographed(written(lines, printed, seed=1, gap=3), 1).save(page, compress_level=1)
        model = BSNNPlus(random_state=0).fit(*read_sheet(sheet))
        readers: dict[str, Reader] = {"BSNNPlus": lambda file: read_page(file, model).text, **ocr_peers()}
        texts = ["".join(read(page).split()) for read in readers.values()]
        seconds = in_turn(*(partial(read, page) for read in readers.values()), repeats=repeats)
    for name, text, own in zip(readers, texts, seconds, strict=True):
        error = edit_error("".join(PASSAGE.split()) * copies, text)
        yield {"reader": name, "error": error, "seconds": own, "our time over its": seconds[0] / own}
