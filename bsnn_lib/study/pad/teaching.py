"""Teaching BSNNPlus new symbols by drawing them."""

import unicodedata
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import clone

from bsnn_lib.models.plus.model import BSNNPlus
from bsnn_lib.study.pad.panels import Panel, Strokes, inked, leading, tiled
from bsnn_lib.study.pad.widget import Pad

SIDE = 128  # pixels of a drawing
SHOWN = 9  # of a class's drawings


class TeachingPad(Pad):
    """Starts with one drawing of each of `examples`. `model` is always fitted to all that stands in `lessons`."""

    teaches = True

    def __init__(self, model: BSNNPlus, examples: Mapping[str, Strokes] | None = None, drawing: Strokes = ()) -> None:
        self.model, self.drawing = model, drawing
        self._earlier: list[list[tuple[str, np.ndarray]]] = []
        self._learn([(label, _picture(strokes)) for label, strokes in (examples or {}).items()])

    def _learn(self, lessons: list[tuple[str, np.ndarray]]) -> None:
        model = clone(self.model)
        if lessons:  # Unlike `fit`, this takes a single class too.
            model.partial_fit(np.stack([picture for _, picture in lessons]), [label for label, _ in lessons])
        self.model, self.lessons = model, lessons

    def _change(self, lessons: list[tuple[str, np.ndarray]]) -> None:
        before = self.lessons
        self._learn(lessons)
        self._earlier.append(before)

    def teach(self, label: str, strokes: Strokes) -> None:
        if not strokes:
            raise ValueError("Draw a symbol first.")
        if not (label := unicodedata.normalize("NFC", label.strip())):
            raise ValueError("Give the symbol a name first.")
        self._change([*self.lessons, (label, _picture(strokes))])

    def forget(self, label: str) -> None:
        self._change([lesson for lesson in self.lessons if lesson[0] != label])

    def undo(self) -> None:
        """Take back the last `teach` or `forget`."""
        if not self._earlier:
            raise ValueError("There is nothing to undo.")
        self._learn(self._earlier[-1])
        self._earlier.pop()

    def answer(
        self, strokes: Strokes, teach: str | None = None, forget: str | None = None, undo: bool = False, **_: Any
    ) -> list[Panel]:
        if teach is not None:
            self.teach(teach, strokes)
            strokes = ()
        if forget is not None:
            self.forget(forget)
        if undo:
            self.undo()
        classes = []
        for label in dict.fromkeys(label for label, _ in self.lessons):
            inks = np.stack([picture[::2, ::2] for name, picture in self.lessons if name == label])
            picture = tiled(np.pad(inks[-SHOWN:], ((0, max(3 - len(inks), 0)), (0, 0), (0, 0))), 3)
            classes.append(Panel(label, f"{len(inks)} drawing{'s' * (len(inks) > 1)}", picture, label=label))
        return [self._verdict(strokes, len(classes)), *classes]

    def _verdict(self, strokes: Strokes, classes: int) -> Panel:
        if classes < 2:
            return Panel("No answer yet", "Teach it two symbols: draw one, name it, and press Teach.")
        if not strokes:
            return Panel("Draw a symbol", "A known one gets an answer. A new one can be named and taught.")
        (proba,), (familiar,) = self.model.assess(_picture(strokes)[None])
        bars = leading(self.model.classes_, proba)
        if familiar:
            return Panel(f"Answer: {bars[0][0]}", "It is like the examples.", bars=bars)
        return Panel("Unfamiliar", "It is unlike the examples. These are the nearest classes.", bars=bars)


def _picture(strokes: Strokes) -> np.ndarray:
    """The ink, in a margin that shows the ground. It skips the reader, which may take a drawn box for a frame."""
    return np.pad(inked(strokes, SIDE), SIDE // 8)
