"""Few-example shape recognition: the BSNN model, its successor BSNNPlus, and two classic peers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bsnn_lib.models.bsnn.model import BSNN
    from bsnn_lib.models.hmax import HMAX
    from bsnn_lib.models.neocognitron.model import Neocognitron
    from bsnn_lib.models.plus.model import BSNNPlus
    from bsnn_lib.models.plus.unlabelled.suggestion import suggest
    from bsnn_lib.models.saving import load
    from bsnn_lib.study.comparison import compare
    from bsnn_lib.teaching.pages.page import read_page
    from bsnn_lib.teaching.pages.sheets import read_sheet
    from bsnn_lib.teaching.pile import read_pile
    from bsnn_lib.teaching.reading import read_images

__all__ = [
    "BSNN",
    "HMAX",
    "BSNNPlus",
    "Neocognitron",
    "compare",
    "load",
    "read_images",
    "read_page",
    "read_pile",
    "read_sheet",
    "suggest",
]

_HOMES = {
    "BSNN": "models.bsnn.model",
    "BSNNPlus": "models.plus.model",
    "HMAX": "models.hmax",
    "Neocognitron": "models.neocognitron.model",
    "compare": "study.comparison",
    "suggest": "models.plus.unlabelled.suggestion",
    "read_pile": "teaching.pile",
    "load": "models.saving",
    "read_images": "teaching.reading",
    "read_page": "teaching.pages.page",
    "read_sheet": "teaching.pages.sheets",
}


def __getattr__(name: str) -> Any:
    # Importing on first use keeps torch out of `bsnn --help`.
    if name not in _HOMES:
        raise AttributeError(f"module 'bsnn_lib' has no attribute {name!r}")
    return getattr(import_module(f"bsnn_lib.{_HOMES[name]}"), name)
