"""Run validation cases, add a line to a file for each, and print a table. Run again, it goes on where it stopped."""

import json
import re
import time
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Annotated, Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
import typer
from torch import Tensor

from bsnn_lib import BSNNPlus
from bsnn_lib.models.plus.recogniser import Recogniser
from bsnn_lib.models.plus.symbols import Symbols
from tools.validation.cases import GROUPS, Case
from tools.validation.variants import VARIANTS, variant

KEY = ("group", "case", "per_class", "variant", "seed")


def measured(model: BSNNPlus, case: Case) -> dict[str, float]:
    """Errors and shares are in percent."""
    proba, familiar = model.assess(case.test.X)
    wrong, sure = model.classes_[proba.argmax(1)] != case.test.y, proba.max(1) > 0.9
    found = {
        "error": 100 * (wrong.sum() + case.refused) / (len(wrong) + case.refused),
        "flagged": 100 * np.mean(~familiar),
    }
    found |= {"sure": sure.sum(), "sure_and_wrong": (sure & wrong).sum()}
    if case.pile is not None:
        found["pile_error"] = 100 - 100 * model.score(*case.pile.take(np.isin(case.pile.y, model.classes_)))
    if case.untaught is not None and len(case.untaught):
        found["untaught_flagged"] = 100 * np.mean(~model.familiar(case.untaught))
    return {name: float(value) for name, value in found.items()}


def remembering(fit: Callable[..., Recogniser]) -> Callable[..., Recogniser]:
    """`Recogniser.fit` for one seed and variant. Many piles go with the same examples, which are learnt once."""
    learnt: dict[bytes, tuple[Recogniser, Tensor]] = {}

    def remembered(symbols: Symbols, labels: Tensor, generator: torch.Generator, settings: Any) -> Recogniser:
        if (examples := symbols.plain.numpy().tobytes()) not in learnt:
            learnt[examples] = fit(symbols, labels, generator, settings), generator.get_state()
        generator.set_state(learnt[examples][1])
        return learnt[examples][0]

    return remembered


def outcome(case: Case, parameters: dict[str, Any]) -> dict[str, float]:
    """For a case with a pile, also the figures without it."""
    start = time.process_time()
    model = BSNNPlus(**parameters).fit(*case.train, unlabelled=None if case.pile is None else case.pile.X)
    found = measured(model, case) | {"seconds": time.process_time() - start}
    if case.pile is None:
        return found
    alone = found if model.pile_ is None else measured(BSNNPlus(**parameters).fit(*case.train), case)
    found |= {f"{name}_alone": value for name, value in alone.items() if name != "seconds"}
    return found | {"learnt": int(model.self_labelled_.sum())}


def table(rows: pd.DataFrame) -> pd.DataFrame:
    """Means over the seeds. `rise` is against the default or, for a pile, against the model without it."""
    default = rows[rows.variant == "default"].set_index(["group", "case", "per_class", "seed"]).error
    rows = rows.join(default.rename("default"), on=default.index.names)
    rows["rise"] = rows.error - (rows.error_alone if "error_alone" in rows else rows.default)
    groups = rows.groupby(["case", "per_class", "variant"], sort=False)
    means = groups[[name for name in rows if re.match("error|rise|pile_|untaught|sure$|seconds", name)]].mean()
    worst = {"median": groups.error.median(), "worst": groups.error.max(), "worst_rise": groups.rise.max()}
    return means.assign(
        **worst, sure_but_wrong=100 * groups.sure_and_wrong.sum() / groups.sure.sum(), draws=groups.size()
    )


def main(
    groups: Annotated[list[str], typer.Argument(help=f"Some of: {', '.join(GROUPS)}.")],
    results: Annotated[Path, typer.Option(help="A JSON Lines file. Take a new one after a change to the model.")],
    data_dir: Annotated[Path, typer.Option(help="Holds mnist/ and omniglot/.")] = Path("data"),
    real: Annotated[Path, typer.Option(help="Holds collections/, lessons/ and faults/.")] = Path("data/real"),
    first_seed: Annotated[int, typer.Option(min=100, help="The study reports the seeds below 100.")] = 100,
    draws: int = 3,
    cases: Annotated[str, typer.Option(help="A regular expression for 'NAME at PER_CLASS'.")] = "",
    variants: Annotated[str, typer.Option(help=f"Likewise, for: {', '.join(VARIANTS)}.")] = "default",
) -> None:
    results.touch()
    done = {tuple(row[name] for name in KEY): row for row in map(json.loads, results.read_text().splitlines())}
    for group in groups:
        rows = []
        for seed, name in product(range(first_seed, first_seed + draws), VARIANTS):
            if not re.search(variants, name):
                continue
            fit = remembering(Recogniser.fit)
            for case in GROUPS[group](data_dir, real, seed):
                if not re.search(cases, f"{case.name} at {case.per_class}"):
                    continue
                if (key := (group, case.name, case.per_class, name, seed)) not in done:
                    with variant(name) as parameters, patch.object(Recogniser, "fit", fit):
                        found = outcome(case, parameters | {"random_state": seed})
                    done[key] = dict(zip(KEY, key, strict=True)) | found
                    with results.open("a") as file:
                        print(json.dumps(done[key]), file=file)
                rows.append(done[key])
        if rows:
            typer.echo(f"{group}\n{table(pd.DataFrame(rows)).round(2).to_string()}\n")


if __name__ == "__main__":
    typer.run(main)
