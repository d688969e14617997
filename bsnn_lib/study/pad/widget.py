"""A pad in the browser. `pad.js` sends what is drawn, and lays out the panels that come back."""

from abc import ABC, abstractmethod
from base64 import b64encode
from io import BytesIO
from pathlib import Path
from typing import Any, ClassVar

import anywidget
import traitlets
from IPython import get_ipython
from IPython.display import display
from PIL import Image

from bsnn_lib.study.figures.plots import show
from bsnn_lib.study.pad.panels import PEN, Panel, Strokes, inked, panels_figure, tiled
from bsnn_lib.study.protocol import Study


class Pad(ABC):
    """Something that answers a drawing with panels. It opens on `drawing`."""

    slider: ClassVar[str] = ""  # the name of a slider from 0 to 2, if it has one
    teaches: ClassVar[bool] = False  # whether it has buttons to teach, undo and forget
    drawing: Strokes

    @abstractmethod
    def answer(self, strokes: Strokes, **controls: Any) -> list[Panel]:
        """What to show for these strokes, which may be none. A ValueError is shown to the reader."""

    def show(self, study: Study, name: str, caption: str) -> None:
        """The pad itself or, in a headless run, a figure of its first drawing."""
        # A front end with someone at it lets the kernel ask for input. papermill, nbval and nbconvert do not.
        request = getattr(get_ipython(), "parent_header", None) or {}
        if request.get("content", {}).get("allow_stdin"):
            display(PadWidget(self))
        else:
            drawn = Panel(
                "The drawing", "Run this notebook to draw your own.", tiled(inked(self.drawing, 120)[None], 1)
            )
            show(study, panels_figure([drawn, *self.answer(self.drawing)]), name, caption)


class PadWidget(anywidget.AnyWidget):
    # As paths, anywidget would watch these files for changes.
    _esm = Path(__file__).with_name("pad.js").read_text(encoding="utf-8")
    _css = Path(__file__).with_name("pad.css").read_text(encoding="utf-8")
    setup = traitlets.Dict().tag(sync=True)

    def __init__(self, pad: Pad) -> None:
        drawing = [[list(map(float, point)) for point in stroke] for stroke in pad.drawing]
        super().__init__(setup={"drawing": drawing, "pen": PEN, "slider": pad.slider, "teaches": pad.teaches})
        self.pad = pad
        self.on_msg(lambda _, request, __: self.send(self.reply(**request)))

    def reply(self, view: str, strokes: Strokes, controls: dict[str, Any]) -> dict[str, Any]:
        """The script waits for each reply before it asks again, so even a failure must give one."""
        try:
            return {"view": view, "panels": list(map(_for_browser, self.pad.answer(strokes, **controls)))}
        except Exception as error:
            return {"view": view, "error": str(error) if isinstance(error, ValueError) else repr(error)}

    def __repr__(self) -> str:
        return "Run this cell to get a pad to draw on."


def _for_browser(panel: Panel) -> dict[str, Any]:
    if panel.picture is None:
        return vars(panel)
    Image.fromarray(panel.picture).save(png := BytesIO(), "PNG", compress_level=1)
    return vars(panel) | {"picture": f"data:image/png;base64,{b64encode(png.getvalue()).decode()}"}
