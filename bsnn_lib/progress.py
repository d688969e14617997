"""One progress bar for terminals and notebooks."""

import os
import sys
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from tqdm import tqdm


def progress(items: Iterable | None, description: str, total: int | None = None, delay: float = 1.0) -> tqdm:
    """A bar that appears after `delay` seconds, if someone is watching. tqdm's own TQDM_DISABLE turns it off."""
    if os.environ.get("TQDM_DISABLE"):
        return tqdm(items, description, total, disable=True)
    if "IPython" in sys.modules and hasattr(shell := sys.modules["IPython"].get_ipython(), "kernel"):
        line = _line(shell.execution_count)
        return tqdm(items, description, total, leave=False, delay=delay, disable=False, file=line, position=0)
    return tqdm(items, description, total, leave=False, delay=delay, disable=not sys.stderr.isatty())


class _NotebookLine:
    """An output that shows the last line written to it. On standard error, a wiped bar would leave a red strip."""

    encoding = "utf-8"
    handle: Any = None

    def write(self, text: str) -> None:
        from IPython.display import display

        shown = {"text/plain": text.strip()} if text.strip() else {}
        if self.handle:
            self.handle.update(shown, raw=True)
        elif shown:
            self.handle = display(shown, raw=True, display_id=True)

    def flush(self) -> None:
        pass


@lru_cache(1)
def _line(cell: int) -> _NotebookLine:
    """All the bars of a cell share one line, since an output can be emptied but not removed."""
    return _NotebookLine()
