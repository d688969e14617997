"""The README's tables say what the published ones do."""

from pathlib import Path

from bsnn_lib.study.paper.printed import INTEGRATED, PAPER
from bsnn_lib.study.running.shipped import published

README = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")


def cells_under(heading):
    """Each filled cell of that table, with its row's name and its column's data set."""
    for line in README[README.index(f"| {heading}") :].split("\n\n")[0].splitlines()[2:]:
        name, *cells = (cell.strip(" *") for cell in line.strip("|").split("|"))
        yield from ((name, table, cell) for table, cell in zip(PAPER.values(), cells, strict=True) if cell)


def test_the_errors_are_the_published_ones():
    for name, table, cell in cells_under("model |"):
        rows = published(f"table{table.number}").set_index(["model", "per_class"]).xs(table.sizes[0], level=1)
        assert cell == f"{rows.paper[INTEGRATED] if name.endswith('in the paper') else rows['mean'][name]:.2f}", name


def test_the_verdicts_are_the_published_ones():
    claims = published("claims").set_index("claim")
    for name, table, cell in cells_under("the paper's claim"):
        claim = claims.loc[name if name in claims.index else f"{name}, on {table.title}"]
        smaller = ", but smaller" * (claim.by_default == "holds" and claim["size"] == "smaller")
        assert cell == claim.by_default + smaller + " †" * (claim.verdict != claim.by_default), name
