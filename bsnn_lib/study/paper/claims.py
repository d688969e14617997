"""The paper's testable claims and our controls, each as a difference that should be negative. See docs/verdicts.md."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from bsnn_lib.study.paper.evidence import CLASSIC, CUMULATIVE, NO_RECALL, RANDOM
from bsnn_lib.study.paper.printed import (
    INTEGRATED,
    LAYER1,
    LAYER2,
    PAPER,
    POSITION16,
    POSITION64,
    RESELECTED,
    ROWS,
    SEMANTIC,
    SMOOTHED,
    TUNED,
    printed_errors,
)

BEST_PATHWAY, PRINTED = "the best fused pathway", "the paper's integrated error"
TOLERATED = 1.5  # times the error on unchanged digits
Cell = tuple[str, str]  # a data set and a row


class Claim(NamedTuple):
    """The errors in `lower` add up to less than `factor` times those in `higher`, plus `margin`."""

    text: str
    source: str
    lower: Sequence[Cell]
    higher: Sequence[Cell]
    factor: float = 1
    margin: float = 0


def _beats(dataset: str, title: str, comparisons: Sequence[tuple[str, str, str, str]]) -> list[Claim]:
    return [
        Claim(f"{text}, on {title}", source, [(dataset, better)], [(dataset, worse)])
        for text, source, better, worse in comparisons
    ]


def table_claims(dataset: str, title: str, table: str = "Table 1") -> list[Claim]:
    """What the paper says of the rows of any of its tables."""
    text = f"section IV-D, {table}"
    comparisons = [
        ("The error rates are reached or beaten", table, INTEGRATED, PRINTED),
        ("Two CDBN layers beat one", table, LAYER2, LAYER1),
        ("Semantic features beat the two-layer CDBN", text, SEMANTIC, LAYER2),
        ("16 PNeurons improve on semantic features", text, POSITION16, SEMANTIC),
        ("64 PNeurons improve on semantic features", text, POSITION64, SEMANTIC),
        ("64 PNeurons beat 16", table, POSITION64, POSITION16),
        ("Fusion beats every fused pathway", f"section III-E, {table}", INTEGRATED, BEST_PATHWAY),
        ("BSNN beats the two-layer CDBN", text, INTEGRATED, LAYER2),
        ("BSNN beats HMAX 1999", text, INTEGRATED, "HMAX 1999"),
    ]
    return _beats(dataset, title, comparisons)


def table_controls(dataset: str, title: str) -> list[Claim]:
    comparisons = [
        ("Smoothing helps the CDBN", SMOOTHED, LAYER2),
        ("BSNN beats the smoothed CDBN", INTEGRATED, SMOOTHED),
        ("BSNN beats the tuned two-layer CDBN", INTEGRATED, TUNED[LAYER2]),
        ("BSNN beats the tuned smoothed CDBN", INTEGRATED, TUNED[SMOOTHED]),
        ("Two tuned CDBN layers beat one", TUNED[LAYER2], TUNED[LAYER1]),
        ("BSNN beats HMAX 2007", INTEGRATED, "HMAX 2007"),
        ("BSNN beats the modern Neocognitron", INTEGRATED, "Neocognitron (modern)"),
        ("Semantic features beat as many random episodic ones", SEMANTIC, RANDOM),
        ("Semantic features with layer 2 built in beat it", CUMULATIVE[SEMANTIC], LAYER2),
        ("64 PNeurons with both built in improve on those", CUMULATIVE[POSITION64], CUMULATIVE[SEMANTIC]),
    ]
    return _beats(dataset, title, [(text, "our control", better, worse) for text, better, worse in comparisons])


def completed(runs: pd.DataFrame, fused: str) -> pd.DataFrame:
    """The runs, with the two rows that claims derive from them and from the paper."""
    pathways = runs[runs.model.isin([ROWS[name] for name in fused.split("+")])]
    means = pathways.groupby(["dataset", "model"], as_index=False).error.mean()
    best = pathways.merge(means.sort_values("error").drop_duplicates("dataset")[["dataset", "model"]])
    printed = runs[["dataset", "model", "per_class", "seed"]].merge(printed_errors().query("model == @INTEGRATED"))
    return pd.concat([runs, best.assign(model=BEST_PATHWAY), printed.assign(model=PRINTED)], ignore_index=True)


def cells_of(runs: pd.DataFrame, claim: Claim) -> pd.DataFrame:
    """The errors of a claim's cells, `lower` first, by size and seed. Empty if these runs cannot test the claim."""
    columns = [
        runs[(runs.dataset == dataset) & (runs.model == row)].set_index(["per_class", "seed"]).error
        for dataset, row in (*claim.lower, *claim.higher)
    ]
    return pd.concat(columns, axis=1, ignore_index=True).dropna()


def differences(runs: pd.DataFrame, claim: Claim) -> pd.Series:
    """One paired difference a seed, averaged over the sizes."""
    weights = np.repeat([1, -claim.factor], [len(claim.lower), len(claim.higher)])
    return (cells_of(runs, claim) @ weights - claim.margin).groupby("seed").mean()


def printed_runs(fused: str) -> pd.DataFrame:
    return completed(printed_errors().assign(seed=0), fused)


_BOTH, _TUTORIAL = "Tables 1 and 2", "the Neocognitron tutorial"
_VICTIMS = {"the CDBN": LAYER2, "HMAX 1999": "HMAX 1999"}
_STATED = [
    *(claim for name, table in PAPER.items() for claim in table_claims(name, table.title, f"Table {table.number}")),
    Claim("Recalled images help, on MNIST", "section III-B", [("mnist", INTEGRATED)], [("mnist", NO_RECALL)]),
    *_beats("ambiguous", "ambiguous MNIST", [("Re-selection helps", "section IV-D2, Table 2", RESELECTED, INTEGRATED)]),
    *(
        Claim(f"The CNN's perturbations harm {name}", f"section IV-D2, {_BOTH}", [("mnist", row)], [("ambiguous", row)])
        for name, row in _VICTIMS.items()
    ),
    Claim(
        "Perturbations harm BSNN less than the CDBN",
        f"abstract, section V, {_BOTH}",
        [("ambiguous", INTEGRATED), ("mnist", LAYER2)],
        [("mnist", INTEGRATED), ("ambiguous", LAYER2)],
    ),
    Claim(
        "Semantic features are less alike than episodic ones",
        "section IV-B",
        [("features", "semantic likeness")],
        [("features", "episodic likeness")],
    ),
    Claim("Layer 2 keeps most of the image", "section IV-A", [("features", "image lost")], [], margin=50),
    *(
        Claim(
            f"The Neocognitron recognises {change} digits",
            _TUTORIAL,
            [(change, CLASSIC)],
            [("unchanged", CLASSIC)],
            TOLERATED,
        )
        for change in ("shifted", "shrunk", "enlarged")
    ),
]
_PRINTED = printed_runs("+".join(ROWS))
# Where the paper's own table says the opposite on average, it makes no claim.
CLAIMS = [claim for claim in _STATED if not differences(_PRINTED, claim).mean() > 0]
CONTROLS = [
    *(control for name, table in PAPER.items() for control in table_controls(name, table.title)),
    *(
        Claim(text.format(name), "our control", [(lower, row)], [(higher, row)])
        for name, row in _VICTIMS.items()
        for text, lower, higher in [
            ("Another digit's perturbation harms {}", "mnist", "borrowed"),
            ("A digit's own perturbation harms {} more than another's", "borrowed", "ambiguous"),
        ]
    ),
]
