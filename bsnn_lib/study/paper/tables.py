"""Tables 1–3: which models and data they use, and how they are written."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from bsnn_lib.atomic import write
from bsnn_lib.datasets.ambiguous import BOUND
from bsnn_lib.models.hmax import HMAX
from bsnn_lib.models.neocognitron.model import Neocognitron
from bsnn_lib.models.plus.model import BSNNPlus
from bsnn_lib.study.comparison import Comparison
from bsnn_lib.study.layout import latex, wide, with_interval
from bsnn_lib.study.outputs import side_by_side, write_table
from bsnn_lib.study.paper.printed import PAPER, printed_errors
from bsnn_lib.study.protocol import Study
from bsnn_lib.study.running.shipped import published
from bsnn_lib.study.running.tasks import grid_of


def paper_models(study: Study) -> dict[str, Any]:
    return {"HMAX 1999": HMAX("1999"), "": study.bsnn()}  # BSNN's rows have their own names.


def table_models(study: Study) -> dict[str, Any]:
    return paper_models(study) | {
        "HMAX 2007": HMAX("2007"),
        "Neocognitron (classic)": Neocognitron("classic"),
        "Neocognitron (modern)": Neocognitron("modern"),
        "BSNNPlus": BSNNPlus(),
    }


def table_runs(study: Study, dataset: str, models: Mapping[str, Any] | None = None) -> pd.DataFrame:
    """The runs of one table. Tables 1 and 2 test the same fitted models, and each seed has its own attack."""
    pool, _, test = study.faces if dataset == "faces" else study.digits
    tasks = grid_of(
        models or table_models(study), pool, {dataset: test}, study.sizes or PAPER[dataset].sizes, study.seeds
    )
    if dataset == "ambiguous":
        attacked = dict(zip(study.seeds, study.perturbed(test, [(seed, BOUND) for seed in study.seeds]), strict=True))
        tasks = [task._replace(tests={dataset: attacked[task.seed]}) for task in tasks]
    return study.runs(tasks)


def make_table(runs: pd.DataFrame) -> pd.DataFrame:
    """Means and 95% intervals over seeds, with the paper's number where it has one."""
    printed = printed_errors().set_index("dataset").loc[runs.dataset.iloc[0]].rename(columns={"error": "paper"})
    table = Comparison(runs).table.merge(printed, "left").assign(n_test=runs.n_test.iloc[0])
    return table[["model", "per_class", "paper", "mean", "ci_low", "ci_high", "seeds", "n_test"]]


def laid_out(table: pd.DataFrame, dataset: str) -> pd.DataFrame:
    """Models by sizes, as "mean ± half-interval (paper)". A star marks the rows that the paper's table lacks."""
    starred = table.assign(model=table.model.where(table.model.isin(PAPER[dataset].errors), table.model + " *"))
    printed = table.paper.map(lambda error: f" ({error:.2f})" if pd.notna(error) else "")
    return wide(starred, with_interval(table) + printed, "model", "per_class")


def table_beside_published(study: Study, table: pd.DataFrame, dataset: str) -> pd.DataFrame:
    """Write tableN as CSV, Markdown and LaTeX, and lay it out beside the published one."""
    paper, ours = PAPER[dataset], laid_out(table, dataset)
    name = f"table{paper.number}"
    write_table(study, table, name)
    caption = (
        f"Error in percent on {paper.title}, by examples per class. Mean and 95% interval over {table.seeds.iloc[0]} "
        f"seeds, on {table.n_test.iloc[0]:,} test images. The paper's number is in round brackets; a star marks a row "
        "that is not in the paper's table."
    )
    heading = f"Table {paper.number}, {study.profile} profile. {caption}"
    write(study.folder / f"{name}.md", f"{heading}\n\n{ours.to_markdown(disable_numparse=True)}\n".encode())
    write(study.folder / f"{name}.tex", latex(ours, caption, f"tab:bsnn-{dataset}").encode())
    means = wide(table, table["mean"], "model", "per_class").set_axis(ours.index)
    return side_by_side(study, means, laid_out(published(name), dataset))
