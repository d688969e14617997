"""Where the notebooks and the published results are: inside an installed wheel, or beside the package."""

from pathlib import Path

import pandas as pd

_PACKAGE = Path(__file__).parents[2]
ROOT = _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parent
NOTEBOOKS = ROOT / "notebooks"
PUBLISHED_RESULTS = ROOT / "results" / "published"


def published(name: str) -> pd.DataFrame:
    """One of the published tables, such as "table1" or "claims"."""
    return pd.read_csv(PUBLISHED_RESULTS / f"{name}.csv")


def reference_of(profile: str) -> Path:
    """The published results of a profile. The quick profile's serve only to verify a run."""
    return PUBLISHED_RESULTS if profile == "full" else PUBLISHED_RESULTS / profile
