"""The paper's Tables 1–3: error in percent. Its HMAX is the 1999 model."""

from typing import NamedTuple

import pandas as pd

ROWS = {  # each pathway's row
    "layer1": "One Layer CDBN",
    "layer2": "Two Layer CDBN",
    "semantic": "Semantic Features",
    "position16": "BSNN (16 PNeurons)",
    "position64": "BSNN (64 PNeurons)",
    "relation": "BSNN (RNeurons)",
}
LAYER1, LAYER2, SEMANTIC, POSITION16, POSITION64, RELATION = ROWS.values()
INTEGRATED, RESELECTED = "BSNN Integrated", "BSNN after Re-selection"
STAGES = ROWS | {"integrated": INTEGRATED, "reselected": RESELECTED}
# The rows that we add as controls
SMOOTHED, LITERAL, BEST_CLOSENESS = "Smoothed CDBN", "BSNN, near-literal", "Re-selection, best closeness"
CDBN_ROWS = {LAYER1: "layer1", LAYER2: "layer2", SMOOTHED: "smoothed"}
TUNED = {row: f"{row}, tuned" for row in CDBN_ROWS}


class PaperTable(NamedTuple):
    number: int
    title: str
    sizes: tuple[int, ...]
    errors: dict[str, tuple[float, ...]]


PAPER = {
    "mnist": PaperTable(
        1,
        "MNIST",
        (10, 50, 100),
        {
            "HMAX 1999": (87.00, 79.25, 66.75),
            "One Layer CDBN": (35.75, 30.25, 16.25),
            "Two Layer CDBN": (24.50, 16.25, 12.35),
            "Semantic Features": (23.00, 14.00, 11.05),
            "BSNN (16 PNeurons)": (19.75, 13.50, 12.00),
            "BSNN (64 PNeurons)": (19.50, 12.00, 10.50),
            "BSNN Integrated": (17.25, 9.75, 7.29),
        },
    ),
    "ambiguous": PaperTable(
        2,
        "ambiguous MNIST",
        (10, 50, 100),
        {
            "HMAX 1999": (91.00, 84.75, 87.25),
            "One Layer CDBN": (53.00, 43.75, 23.25),
            "Two Layer CDBN": (44.75, 35.50, 20.00),
            "Semantic Features": (40.25, 26.50, 18.00),
            "BSNN (16 PNeurons)": (43.00, 29.25, 16.75),
            "BSNN (64 PNeurons)": (35.75, 23.25, 15.50),
            "BSNN Integrated": (30.00, 19.75, 13.00),
            "BSNN after Re-selection": (23.25, 18.50, 13.25),
        },
    ),
    "faces": PaperTable(
        3,
        "facial shapes",
        (5, 10, 100),
        {
            "HMAX 1999": (76.25, 59.25, 22.75),
            "One Layer CDBN": (37.16, 17.50, 0.50),
            "Two Layer CDBN": (16.25, 4.50, 0.00),
            "Semantic Features": (12.25, 1.25, 0.00),
            "BSNN (16 PNeurons)": (18.00, 3.50, 5.00),
            "BSNN (64 PNeurons)": (8.00, 3.00, 2.00),
            "BSNN Integrated": (7.00, 0.50, 0.00),
        },
    ),
}


def printed_errors() -> pd.DataFrame:
    """The same, one cell a row: dataset, model, per_class and error."""
    cells = [
        (dataset, model, size, error)
        for dataset, table in PAPER.items()
        for model, row in table.errors.items()
        for size, error in zip(table.sizes, row, strict=True)
    ]
    return pd.DataFrame(cells, columns=["dataset", "model", "per_class", "error"])
