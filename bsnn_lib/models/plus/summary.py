"""What BSNNPlus decided from its examples, in plain words. Each line begins with the parameter that overrides it."""

from typing import Any

import numpy as np

from bsnn_lib.models.plus.placement import MEASURES, Placement
from bsnn_lib.models.plus.shapes import Shapes
from bsnn_lib.models.plus.unlabelled.pile import Pile

TURNS = {
    "none": "none. Symbols are taken to be upright.",
    "flips": "flips. Symbols may be mirrored or upside down.",
    "any": "any. Symbols may lie any way round.",
}
MARKS = {
    True: "parts. Small marks, such as dots, belong to the symbol.",
    False: "specks. Marks of a few pixels are dirt.",
}
LISTED = 12


def _listed(labels: Any, separator: str = ", ") -> str:
    return separator.join(map(str, labels[:LISTED])) + (f" and {len(labels) - LISTED} more" * (len(labels) > LISTED))


def decisions(shapes: Shapes, placement: Placement | None, labels: np.ndarray) -> list[str]:
    vision = shapes.ink.vision
    lines = [f"turns: {TURNS[vision.turns]}", f"marks: {MARKS[vision.keeps_marks]}"]
    for measure in "size", "place", "colour":
        groups = []
        if placement is not None:
            counts = placement.weight[:, [name == measure for name in MEASURES]].any(1)
            groups = [labels[(placement.groups == group).cpu().numpy()] for group in placement.groups[counts].unique()]
        among = _listed([_listed(group) for group in groups], "; among ")
        lines.append(f"{measure}: yes. It decides among {among}." if groups else f"{measure}: no. It plays no part.")
    share = 1 - shapes.ink_share
    says = f"The picture has {share:.0%} of the say, and the ink the rest." if share else "Only the ink counts."
    return [*lines, f"picture: {round(share, 2):g}. {says}"]


def pile_in_words(pile: Pile | None, offered: int, unused: str, stored: int, labels: np.ndarray) -> str:
    if unused:
        return f"pile: none of its {offered:,} images was learnt or stored, since {unused}."
    if pile is None:
        return f"pile: {stored:,} of its images are stored." if stored else "pile: none."
    missing = labels[~pile.found.cpu().numpy()]
    lacking = f" It has no say on {_listed(missing)}, which could not be found in it." * (len(missing) > 0)
    small = " It is small, so it has only half the say." * (pile.share < 1)
    return f"pile: {pile.learnt:,} of its {offered:,} images were learnt, and {stored:,} are stored.{small}{lacking}"
