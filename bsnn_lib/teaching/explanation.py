"""The figure that shows why BSNNPlus or BSNN answered as it did."""

import numpy as np
import torch
import torch.nn.functional as F
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.font_manager import get_font_names

from bsnn_lib.models.base import ImageClassifier
from bsnn_lib.models.bsnn.model import BSNN
from bsnn_lib.models.bsnn.reselection import candidates_of
from bsnn_lib.models.plus import Explanation
from bsnn_lib.models.plus.model import BSNNPlus

# Matplotlib's own font comes first. The others, where installed, add the scripts that it lacks.
FONTS = ("DejaVu Sans", "Noto Sans CJK JP", "Noto Sans Devanagari", "Arial Unicode MS", "Microsoft YaHei", "Nirmala UI")
LONGEST_LABEL = 24


def explanation_figure(model: ImageClassifier, image: np.ndarray) -> Figure:
    """What the model saw in one record or image, the parts that it found, its candidates, and what told them apart."""
    if isinstance(model, BSNNPlus):
        story = model.explain(image)
        notes, evidence = [""] * len(story.parts), "red: pieces that its examples cannot account for"
    elif isinstance(model, BSNN):
        story, selected = _bsnn_explanation(model, image)
        notes = ["selected" if chosen else "" for chosen in selected]
        evidence = "red: where the selected parts differ from its concept"
    else:
        raise ValueError(f"{type(model).__name__} has no semantic parts to show: only BSNNPlus and BSNN explain")

    figure = Figure(figsize=(10, 7.6), layout="constrained")
    grid = figure.add_gridspec(2, 2, width_ratios=[1, 3], height_ratios=[1, 1.35])
    left, right, bottom = map(figure.add_subfigure, [grid[0, 0], grid[0, 1], grid[1, :]])
    figure.suptitle(f"{type(model).__name__} answers {_short(story.candidates[0])}", size=15, **_literal())
    left.suptitle("What it saw")
    _ink(left.subplots(), story.seen)
    _draw_parts(right, story, notes)
    _draw_candidates(bottom, story, evidence)
    return figure


def _bsnn_explanation(model: BSNN, image: np.ndarray) -> tuple[Explanation, np.ndarray]:
    """BSNN's evidence in BSNNPlus's terms, and which semantic features block 6 selects for the candidates."""
    X = np.asarray(image)[None]
    first_look, proba = model.stage_proba(X)["integrated"][0], model.predict_proba(X)[0]
    leading = np.argsort(-proba, kind="stable")[:3]
    rivals = candidates_of(torch.from_numpy(first_look).log()[None], model.closeness)[0].numpy()
    close = bool(rivals.sum() > 1)
    selected = model.selection(model.classes_[rivals if close else leading[:2]])["position64"]

    candidates = model.classes_[leading]
    episodic = torch.from_numpy(model.features(X, "layer2")).flatten(1)
    nearest = []
    for examples in map(model.examples, candidates):
        likeness = F.cosine_similarity(torch.from_numpy(model.features(examples, "layer2")).flatten(1), episodic)
        nearest.append(examples[likeness.argmax()])
    maps = model.features(X, "semantic")[0]
    concepts = np.stack([model.concept("semantic", label) for label in candidates])
    story = Explanation(
        seen=model.seen(X)[0],
        parts=model.semantics_.centres.cpu().numpy(),
        part_maps=maps,
        candidates=candidates,
        first_look=first_look[leading],
        probabilities=proba[leading],
        nearest=np.stack(nearest),
        mismatch=((maps - concepts)[:, selected] ** 2).sum(1),
        reselected=close and model.reselect,
    )
    return story, selected


def _draw_parts(panel: SubFigure, story: Explanation, notes: list[str]) -> None:
    panel.suptitle("Semantic parts, and where they lie")
    columns = panel.subplots(2, len(notes), squeeze=False).T
    for (above, below), part, where, note in zip(columns, story.parts, story.part_maps, notes, strict=True):
        _ink(above, part)
        above.set_title(note, size=9)
        _over_ink(below, story.seen, where / max(story.part_maps.max(), 1e-12), colour=(0.0, 0.45, 0.7))


def _draw_candidates(panel: SubFigure, story: Explanation, evidence: str) -> None:
    verdict = "A close call, so re-selection decided" if story.reselected else "The first look decided alone"
    panel.suptitle(f"Leading candidates. {verdict}")
    columns = panel.subplots(2, len(story.candidates), squeeze=False).T
    for k, (above, below) in enumerate(columns):
        before = f" (at first {story.first_look[k]:.1%})" if story.reselected else ""
        above.set_title(f"{_short(story.candidates[k])}\n{story.probabilities[k]:.1%}{before}", size=11, **_literal())
        _ink(above, story.nearest[k])
        _over_ink(below, story.seen, story.mismatch[k] / max(story.mismatch.max(), 1e-12), colour=(0.85, 0.2, 0.0))
    columns[0, 0].set_ylabel("nearest example")
    columns[0, 1].set_ylabel("re-selection's view")
    panel.supxlabel(f"For each candidate, in {evidence}", size=10)


def _ink(axes: Axes, image: np.ndarray) -> None:
    axes.imshow(image, cmap="gray_r", extent=(0, 1, 0, 1))
    axes.set(xticks=[], yticks=[])


def _over_ink(axes: Axes, seen: np.ndarray, strength: np.ndarray, colour: tuple[float, float, float]) -> None:
    """A map of strengths from 0 to 1, over a pale copy of the image."""
    _ink(axes, seen)
    axes.images[0].set_alpha(0.25)
    tint = np.dstack([np.full((*strength.shape, 3), colour), strength.clip(0, 1)])
    axes.imshow(tint, extent=(0, 1, 0, 1), interpolation="bilinear")


def _short(label: object) -> str:
    text = str(label).encode(errors="backslashreplace").decode()  # A folder's name need not be UTF-8.
    return text if len(text) <= LONGEST_LABEL else text[: LONGEST_LABEL - 1] + "…"


def _literal() -> dict:
    """Text properties under which a label is drawn as it is written."""
    return {"parse_math": False, "usetex": False, "family": [font for font in FONTS if font in get_font_names()]}
