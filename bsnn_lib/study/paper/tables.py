"""Tables 1–3: which models and data they use, and how they are written."""

from collections.abc import Mapping
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from bsnn_lib.atomic import write
from bsnn_lib.datasets.ambiguous import BOUND
from bsnn_lib.models.bsnn.crbm import DivergenceError
from bsnn_lib.models.hmax import HMAX
from bsnn_lib.models.neocognitron.model import Neocognitron
from bsnn_lib.models.plus.model import BSNNPlus
from bsnn_lib.study.comparison import Comparison
from bsnn_lib.study.layout import latex, wide, with_interval
from bsnn_lib.study.other_data import TITLES, OtherData
from bsnn_lib.study.outputs import side_by_side, write_table
from bsnn_lib.study.paper.controls import CDBNClassifier, borrowed
from bsnn_lib.study.paper.printed import BEST_CLOSENESS, CDBN_ROWS, LITERAL, PAPER, SMOOTHED, TUNED, printed_errors
from bsnn_lib.study.paper.tuned import BEST_LOOK, CHOSEN, NEAR_LITERAL
from bsnn_lib.study.protocol import Study
from bsnn_lib.study.running.shipped import PUBLISHED_RESULTS, published
from bsnn_lib.study.running.tasks import Task, grid_of

SEARCHED = (*TUNED.values(), LITERAL)


def paper_models(study: Study) -> dict[str, Any]:
    return {"HMAX 1999": HMAX("1999"), "": study.bsnn()}  # BSNN's rows have their own names.


def control_models(study: Study, dataset: str) -> dict[str, Any]:
    """The rows that show where BSNN's results come from. Other data get the readings that were chosen on digits."""
    models: dict[str, Any] = {SMOOTHED: CDBNClassifier(study.bsnn())}
    for row, reading in CHOSEN.get(dataset, CHOSEN["mnist"]).items():
        models[TUNED[row]] = CDBNClassifier(study.bsnn(**reading), CDBN_ROWS[row])
    if dataset == "ambiguous":
        models[BEST_CLOSENESS] = study.bsnn(**BEST_LOOK | study.settings | {"reselect": True})
    elif dataset != "faces":
        models[LITERAL] = study.bsnn(**NEAR_LITERAL)
    return models


def table_models(study: Study, dataset: str) -> dict[str, Any]:
    peers = {
        "HMAX 2007": HMAX("2007"),
        "Neocognitron (classic)": Neocognitron("classic"),
        "Neocognitron (modern)": Neocognitron("modern"),
        "BSNNPlus": BSNNPlus(),
    }
    return paper_models(study) | control_models(study, dataset) | peers


def _affordable(study: Study, tasks: list[Task]) -> list[Task]:
    """A searched row needs a block 1 of its own, so it runs only at the smallest size, which its search used.

    The quick profile's two seeds share one such fit.
    """
    smallest = min(len(task.train.y) for task in tasks)
    seeds = study.seeds[:1] if study.profile == "quick" and len(study.seeds) <= 2 else study.seeds
    return [t for t in tasks if t.name not in SEARCHED or (len(t.train.y) == smallest and t.seed in seeds)]


def _runs(study: Study, tasks: list[Task]) -> pd.DataFrame:
    """A searched reading may diverge on a draw that its search never met. Its row then has fewer seeds, and says so."""
    by_row = groupby(tasks, lambda task: task.name in SEARCHED)
    frames = [study.runs(list(some), (DivergenceError,) if searched else ()) for searched, some in by_row]
    return pd.concat([frame for frame in frames if len(frame)], ignore_index=True)


def table_tasks(study: Study, dataset: str, models: Mapping[str, Any], sizes: slice = slice(None)) -> list[Task]:
    """Tables 1 and 2 test the same fitted models, and each seed has its own attack. "borrowed" is its control."""
    pool, _, test = study.faces if dataset == "faces" else study.digits
    tests, all_sizes = [test] * len(study.seeds), study.sizes or PAPER.get(dataset, PAPER["mnist"]).sizes
    if dataset in ("ambiguous", "borrowed"):
        tests = study.perturbed(test, [(seed, BOUND) for seed in study.seeds])
    if dataset == "borrowed":
        tests = [borrowed(test, ambiguous) for ambiguous in tests]
    by_seed, tasks = (
        dict(zip(study.seeds, tests, strict=True)),
        grid_of(models, pool, {}, all_sizes[sizes], study.seeds),
    )
    return _affordable(study, [task._replace(tests={dataset: by_seed[task.seed]}) for task in tasks])


def table_runs(study: Study, dataset: str, models: Mapping[str, Any] | None = None) -> pd.DataFrame:
    return _runs(study, table_tasks(study, dataset, models or table_models(study, dataset)))


def other_runs(study: Study, data: OtherData) -> pd.DataFrame:
    """Table 1's rows on other data: at its sizes as far as the classes allow, or else at 1 and 5."""
    most = int(np.unique(data.pool.y, return_counts=True)[1].min())
    papers = [size for size in PAPER["mnist"].sizes if size <= most]
    sizes = study.sizes or (papers if len(papers) > 1 else sorted({1, min(5, most)}))
    tasks = grid_of(table_models(study, data.name), data.pool, {data.name: data.test}, sizes, study.seeds)
    return _runs(study, _affordable(study, tasks))


def make_table(runs: pd.DataFrame) -> pd.DataFrame:
    """Means and 95% intervals over seeds, with the paper's number where it has one."""
    printed = printed_errors().rename(columns={"error": "paper"})
    table = (
        Comparison(runs)
        .table.merge(printed[printed.dataset == runs.dataset.iloc[0]], "left")
        .assign(n_test=runs.n_test.iloc[0])
    )
    return table[["model", "per_class", "paper", "mean", "ci_low", "ci_high", "seeds", "n_test"]]


def laid_out(table: pd.DataFrame, dataset: str) -> pd.DataFrame:
    """Models by sizes, as "mean ± half-interval (paper)". A star marks the rows that the paper's table lacks."""
    papers = PAPER.get(dataset, PAPER["mnist"]).errors
    starred = table.assign(model=table.model.where(table.model.isin(papers), table.model + " *"))
    printed = table.paper.map(lambda error: f" ({error:.2f})" if pd.notna(error) else "")
    fewer = table.seeds.map(lambda seeds: f", {seeds} of the seeds" if seeds < table.seeds.max() else "")
    return wide(starred, with_interval(table) + printed + fewer, "model", "per_class").fillna("")


def table_beside_published(study: Study, table: pd.DataFrame, dataset: str) -> pd.DataFrame:
    """Write the table as CSV, Markdown and LaTeX, and lay it out beside the published one, if there is one."""
    if paper := PAPER.get(dataset):
        name, heading, title = f"table{paper.number}", f"Table {paper.number}", paper.title
    else:
        name, heading, title = f"table1_{dataset}", "Table 1's rows", TITLES[dataset]
    brackets = "The paper's number is in round brackets. " if paper else ""
    caption = (
        f"Error in percent on {title}, by examples per class. Mean and 95% interval over {len(study.seeds)} seeds, on "
        f"{table.n_test.iloc[0]:,} test images. {brackets}A star marks "
        "a row that is not in the paper's table. The settings of a tuned or near-literal row were chosen on validation "
        f"{'faces' if dataset == 'faces' else 'digits'}, and it runs at the smallest size alone."
    )
    ours, heading = laid_out(table, dataset), f"{heading}, {study.label}. {caption}"
    write_table(study, table, name)
    write(study.folder / f"{name}.md", f"{heading}\n\n{ours.to_markdown(disable_numparse=True)}\n".encode())
    write(study.folder / f"{name}.tex", latex(ours, caption, f"tab:bsnn-{dataset}").encode())
    means = wide(table, table["mean"], "model", "per_class").set_axis(ours.index)
    theirs = laid_out(published(name), dataset) if (PUBLISHED_RESULTS / f"{name}.csv").exists() else None
    return side_by_side(study, means, theirs)
