"""Tables 1–3: which models and data they use, and how they are written and drawn."""

from collections.abc import Mapping

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import Figure

from bsnn_lib.atomic import write
from bsnn_lib.datasets.arrays import Labelled
from bsnn_lib.models.base import ImageClassifier
from bsnn_lib.models.hmax import HMAX
from bsnn_lib.models.neocognitron.model import Neocognitron
from bsnn_lib.models.plus.model import BSNNPlus
from bsnn_lib.study.comparison import run_grid
from bsnn_lib.study.figures.plots import curves, legend, log_sizes
from bsnn_lib.study.paper.printed import PAPER
from bsnn_lib.study.paper.readings import TabledBSNN
from bsnn_lib.study.protocol import Study
from bsnn_lib.study.running.outputs import beside_full, grid, save_table, with_interval
from bsnn_lib.study.statistics import summarise

PAPER_MODELS: dict[str, ImageClassifier] = {
    "HMAX 1999": HMAX(variant="1999"),
    "HMAX 2007": HMAX(variant="2007"),
    "": TabledBSNN(),  # its rows have their own names
}
MODELS: dict[str, ImageClassifier] = PAPER_MODELS | {
    "Neocognitron (classic)": Neocognitron(variant="classic"),
    "Neocognitron (modern)": Neocognitron(variant="modern"),
    "BSNNPlus": BSNNPlus(),
}


def table_data(study: Study, dataset: str) -> tuple[Labelled, dict[str, Labelled]]:
    """The training pool and the test sets. Tables 1 and 2 test the same fitted models, so they share their jobs."""
    if dataset == "faces":
        return study.faces.pool, {"faces": study.faces.test}
    return study.digits.pool, {"mnist": study.digits.test, "ambiguous": study.ambiguous().aimed}


def table_runs(study: Study, dataset: str, models: Mapping[str, ImageClassifier] = MODELS) -> pd.DataFrame:
    """The runs of one table, as from `run_grid`, with the rows of BSNN's other readings among them."""
    runs = run_grid(study, models, *table_data(study, dataset), study.sizes or PAPER[dataset].sizes, study.seeds)
    return runs[runs.dataset == dataset]


def main_rows(runs: pd.DataFrame) -> pd.DataFrame:
    return runs[~runs.model.str.contains(" | ", regex=False)]


def make_table(runs: pd.DataFrame) -> pd.DataFrame:
    """Means and 95% intervals over seeds, with the paper's number where it has one."""
    paper = PAPER[runs.dataset.iloc[0]]
    printed = {(model, size): row[i] for model, row in paper.errors.items() for i, size in enumerate(paper.sizes)}
    table = summarise(runs).assign(n_test=runs.n_test.iloc[0])
    table.insert(2, "paper", pd.Series(map(printed.get, zip(table.model, table.per_class, strict=True)), dtype=float))
    return table


def laid_out(table: pd.DataFrame) -> pd.DataFrame:
    """Models by sizes, as "mean ± half-interval (paper)". A star marks the rows that the paper lacks."""
    in_paper = table.model.isin({model for paper in PAPER.values() for model in paper.errors})
    printed = table.paper.map(lambda error: f" ({error:.2f})" if pd.notna(error) else "")
    return grid(
        table.assign(model=table.model.where(in_paper, table.model + " *")),
        with_interval(table) + printed,
        "model",
        "per_class",
    )


def publish(study: Study, table: pd.DataFrame, dataset: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Write tableN as CSV, Markdown and LaTeX. Return the full run's table, and both laid out side by side."""
    paper, ours = PAPER[dataset], laid_out(table)
    name = f"table{paper.number}"
    full = save_table(study, table, name)
    caption = (
        f"Table {paper.number}, {study.profile} profile: error in percent on {paper.title} by examples per class. "
        f"Mean and 95% interval over {table.seeds.iloc[0]} seeds, on {table.n_test.iloc[0]:,} test images. "
        "The paper's number is in brackets; a star marks a row that is not in the paper."
    )
    write(study.folder / f"{name}.md", f"{caption}\n\n{ours.to_markdown(disable_numparse=True)}\n".encode())
    latex = ours.rename_axis(index=None, columns=None).to_latex(caption=caption.partition(", ")[2].replace("%", r"\%"))
    write(study.folder / f"{name}.tex", latex.replace("±", r"$\pm$").encode())
    means = grid(table, table["mean"], "model", "per_class").set_axis(ours.index)
    return full, beside_full(study, name, laid_out(full), means)


def plot_table(table: pd.DataFrame, dataset: str) -> Figure:
    """The paper's rows, the same rows from our runs, and our other rows, on one scale."""
    paper = PAPER[dataset]
    printed = pd.DataFrame(paper.errors, index=pd.Index(paper.sizes, name="per_class"))
    printed = printed.melt(var_name="model", value_name="mean", ignore_index=False).reset_index()
    in_paper = table.model.isin(paper.errors)
    panels = {
        "the paper": printed.assign(ci_low=printed["mean"], ci_high=printed["mean"]),
        "ours, with 95% bands": table[in_paper],
        "ours, rows not in the paper": table[~in_paper | (table.model == "BSNN Integrated")],
    }
    figure, axes = plt.subplots(1, 3, figsize=(11, 4), sharey=True)
    for panel, (title, summary) in zip(axes, panels.items(), strict=True):
        curves(panel, summary, "per_class", "examples per class")
        log_sizes(panel, sorted(set(summary.per_class)))
        panel.set_title(title)
        panel.label_outer()
    axes[0].set_yscale("function", functions=(lambda error: error.clip(0) ** 0.5, lambda root: root**2))
    axes[0].set(ylim=(0, 100), yticks=[0, 1, 2, 5, 10, 20, 40, 60, 100], ylabel="error (%), square-root scale")
    figure.suptitle(f"Table {paper.number}: {paper.title}")
    legend(figure)
    return figure
