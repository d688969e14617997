"""The protocol: which data and seeds a profile uses, and how its models are made and its jobs are run."""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from sklearn.base import clone

from bsnn_lib.datasets.ambiguous import AmbiguousDigits, make_ambiguous
from bsnn_lib.datasets.arrays import Splits
from bsnn_lib.datasets.faces import face_splits
from bsnn_lib.datasets.mnist import full_digits, quick_digits
from bsnn_lib.models.base import ImageClassifier
from bsnn_lib.study.running.cache import run_cached
from bsnn_lib.study.running.parameters import checked, results_folder

Value = TypeVar("Value")
Model = TypeVar("Model", bound=ImageClassifier)
SEED, PER_CLASS = 0, 100  # the one model that notebooks 01–06 look into


class Study:
    """One run of a notebook. Empty `sizes` mean the table's own, and empty `seeds` the profile's."""

    def __init__(
        self,
        profile: str = "quick",
        data_dir: str = "",
        out: str = "results",
        *,
        seed: int = SEED,
        per_class: int = PER_CLASS,
        sizes: Sequence[int] = (),
        seeds: Sequence[int] = (),
    ) -> None:
        self.profile: str = checked("profile", profile, "")
        self.data_dir = Path(str(data_dir)).expanduser() if data_dir else None
        self.seed: int = checked("seed", seed, 0)
        self.per_class: int = checked("per_class", per_class, 0)
        self.sizes: list[int] = sorted(checked("sizes", sizes, []))
        chosen_seeds: list[int] = checked("seeds", seeds, [])
        self.seeds = chosen_seeds or list(range(self.choose(quick=2, full=10)))
        self.standard = (self.seed, self.per_class, self.sizes, chosen_seeds) == (SEED, PER_CLASS, [], [])
        self.out = Path(str(out)).expanduser()
        self.folder = results_folder(self.out, profile, self.standard)
        self.digits = quick_digits() if profile == "quick" else full_digits(self.data_dir)
        # Shifting the models' seeds, but not the draws, measures how far sampling alone moves a result.
        self._seed_shift = int(os.environ.get("BSNN_SEED_SHIFT", 0))

    def choose(self, quick: Value, full: Value) -> Value:
        return quick if self.profile == "quick" else full

    @property
    def faces(self) -> Splits:
        return face_splits(self.choose(quick=400, full=2000))

    def ambiguous(self) -> AmbiguousDigits:
        steps, swept = self.choose(quick=(400, 300), full=(1500, 2000))
        return self.run(make_ambiguous, self.digits.pool, self.digits.test, steps, swept, self._seed_shift)

    def seeded(self, model: Model, seed: int) -> Model:
        """An unfitted copy of `model` with this seed, on the run's device."""
        return clone(model).set_params(
            random_state=seed + self._seed_shift, device=os.environ.get("BSNN_DEVICE", "cpu")
        )

    def fitted(self, model: Model) -> Model:
        """`model`, fitted to the draw of `per_class` digits that `seed` fixes."""
        draw = self.digits.pool.draw(self.per_class, self.seed)
        return self.run(type(model).fit, self.seeded(model, self.seed), *draw)

    def run(self, function: Callable[..., Value], *arguments: Any) -> Value:
        """`function(*arguments)`, cached."""
        return self.map(function, [arguments])[0]

    def map(self, function: Callable[..., Value], jobs: Iterable[tuple]) -> list[Value]:
        """`function(*arguments)` for each job, cached and in parallel."""
        return run_cached(self.out / "cache", function, jobs)
