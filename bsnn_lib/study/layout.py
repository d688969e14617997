"""Tables laid out for reading and for LaTeX."""

import pandas as pd

_SPECIAL = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
_SPECIAL |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}", "\n": " "}
_ESCAPES = str.maketrans(_SPECIAL | {sign: "\\" + sign for sign in "&%$#_{}"})


def with_interval(table: pd.DataFrame, value: str = "mean") -> pd.Series:
    """Each row as "mean ± half its interval", or with both ends where the interval stops at zero."""

    def text(mean: float, low: float, high: float) -> str:
        if pd.isna(high):
            return f"{mean:.2f}"
        return f"{mean:.2f} [0, {high:.2f}]" if low == 0 < high else f"{mean:.2f} ± {high - mean:.2f}"

    return pd.Series(map(text, table[value], table.ci_low, table.ci_high), index=table.index)


def wide(table: pd.DataFrame, values: pd.Series, rows: str, columns: str) -> pd.DataFrame:
    """One value for each row of a long table, laid out by two of its columns in their order of appearance."""
    pivoted = table.assign(value=values).pivot(index=rows, columns=columns, values="value")
    return pivoted.loc[table[rows].unique(), table[columns].unique()]


def latex(table: pd.DataFrame, caption: str, label: str) -> str:
    """A table for the booktabs package, in which all text stays text."""

    def escaped(text: object) -> str:
        return str(text).translate(_ESCAPES)

    style = table.rename_axis(index=None, columns=None).style.format(escaped, na_rep="")
    style.format_index(escaped, axis=0).format_index(escaped, axis=1)
    return style.to_latex(caption=escaped(caption), label=label, hrules=True, position_float="centering")
