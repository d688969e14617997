"""One progress bar for terminals and notebooks."""

import os
import sys
from collections.abc import Iterable

from tqdm import tqdm


def progress(items: Iterable | None, description: str, total: int | None = None, delay: float = 1.0) -> tqdm:
    """A bar that appears after `delay` seconds, if someone is watching. tqdm's own TQDM_DISABLE turns it off."""
    # A notebook's stderr is no terminal, so tqdm's test alone would keep JupyterLab silent.
    watched = (sys.stderr.isatty() or "ipykernel" in sys.modules) and not os.environ.get("TQDM_DISABLE")
    return tqdm(items, description, total, leave=False, delay=delay, disable=not watched)
