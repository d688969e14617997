"""Where the notebooks and the committed results are: inside an installed wheel, or beside the package."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[2]
ROOT = _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parent
NOTEBOOKS = ROOT / "notebooks"
PUBLISHED_RESULTS = ROOT / "results" / "published"
