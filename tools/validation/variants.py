"""BSNNPlus without each of its mechanisms in turn."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

PARAMETERS: dict[str, dict[str, Any]] = {
    "default": {},
    "no turns": {"turns": "none"},
    "no marks": {"marks": "specks"},
    "no size or place": {"placement": False},
    "no colour": {"colour": False},
    "no picture": {"picture": 0},
    "no replay": {"replayed": 0},
    "no retina": {"retina": False},
    "no refixation": {"refixate": False},
    "no bars": {"filters": "edges"},
    "no whitening": {"whiten": False},
    "no metric": {"shrinking": 0},
    "one look": {"looks": "one"},
    "no cascade": {"looks": "all"},
    "no re-selection": {"reselect": False},
}
# These have no switch. Each replaces something under bsnn_lib.models.plus.
PATCHES: dict[str, tuple[str, Any]] = {
    "no fading of faint ink": ("relevance.FAINT_POWER", 1.0),
    "no filled objects": ("vision.are_filled", lambda seen: False),
    "no even pen": ("vision.even_pen", lambda seen, *widths: seen),
    "no stretched replays": ("vision.STRETCH", 0.0),
    "no stray strokes in a pile": ("unlabelled.labelling.with_stray_stroke", lambda seen, generator: seen),
    "no levelled cut of a pile": ("unlabelled.labelling._levelled", lambda potentials: potentials),
    "no untaught regions in a pile": ("unlabelled.labelling.UNTAUGHT", 1.0),
    "no classes missing from a pile": ("unlabelled.labelling.BELIEVED", -1.0),
}
VARIANTS = [*PARAMETERS, *PATCHES]


@contextmanager
def variant(name: str) -> Iterator[dict[str, Any]]:
    """Gives the model's parameters."""
    with ExitStack() as stack:
        if name in PATCHES:
            stack.enter_context(patch(f"bsnn_lib.models.plus.{PATCHES[name][0]}", PATCHES[name][1]))
        yield PARAMETERS.get(name, {})
