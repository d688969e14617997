"""The protocol: which data and seeds a profile uses, and how its models are made and its jobs are run."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import chdir
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd
from torch import nn

from bsnn_lib.datasets.ambiguous import AIM, BOUND, perturb, train_ordinary_cnn, wrong_targets
from bsnn_lib.datasets.arrays import Labelled, Splits
from bsnn_lib.datasets.faces import face_splits
from bsnn_lib.datasets.mnist import full_digits, quick_digits
from bsnn_lib.datasets.omniglot import Episode, official_runs
from bsnn_lib.models.bsnn.model import BSNN
from bsnn_lib.study.paper.printed import STAGES
from bsnn_lib.study.running.cache import Job, run_cached
from bsnn_lib.study.running.manifest import results_folder
from bsnn_lib.study.running.options import Options
from bsnn_lib.study.running.parameters import checked
from bsnn_lib.study.running.shipped import NOTEBOOKS, ROOT
from bsnn_lib.study.running.tasks import Task, fit_job, grid_of, run_tasks, seeded

Value = TypeVar("Value")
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
        settings: Mapping[str, Any] | None = None,
        standard: bool = True,  # False if the notebook has changed other parameters of its own
    ) -> None:
        # JupyterLab starts a kernel in its notebook's folder, whereas `make study` runs in the project's.
        self.home = ROOT if "JPY_SESSION_NAME" in os.environ and Path.cwd() == NOTEBOOKS.resolve() else Path.cwd()
        self.options = Options.from_environment()
        self.profile: str = checked("profile", profile, "")
        self.data_dir = self.locate(data_dir) if data_dir else None
        if self.data_dir and self.profile == "quick":
            if not any((self.data_dir / name).is_dir() for name in ("mnist", "omniglot")):
                raise ValueError(f"{self.data_dir}: holds no mnist/ or omniglot/. For other data, see notebook 16")
            print(f"The quick profile has its own 5,000 digits. Those in {self.data_dir} need the full profile.")
        self.seed: int = checked("seed", seed, 0)
        self.per_class: int = checked("per_class", per_class, 0)
        self.sizes: list[int] = sorted(checked("sizes", sizes, []))
        chosen_seeds: list[int] = checked("seeds", seeds, [])
        self.seeds = chosen_seeds or list(range(self.choose(quick=2, full=10)))
        self.settings: dict[str, Any] = checked("settings", settings or {}, {})
        self.bsnn()
        changed = self.sizes or chosen_seeds or self.settings or (self.seed, self.per_class) != (SEED, PER_CLASS)
        self.standard = standard and not changed
        self.out = self.home / Path(str(out)).expanduser()

    @cached_property
    def folder(self) -> Path:
        """Where this run writes. An experiment never writes over a standard run."""
        experiment = self.options.experiment or not self.standard
        return results_folder(self.out, self.profile, experiment, self.options.overwrite)

    @property
    def label(self) -> str:
        """Such as "quick profile, n_semantic = 16": what sets this run's numbers apart from the published ones."""
        given = {"seed": self.seed != SEED, "per_class": self.per_class != PER_CLASS, "sizes": self.sizes}
        changes = self.settings | {name: getattr(self, name) for name, changed in given.items() if changed}
        words = [f"{name} = {value}" for name, value in changes.items()] or ["other parameters"] * (not self.standard)
        return ", ".join([f"{self.profile} profile", *words])

    def locate(self, name: str | Path) -> Path:
        """A reader's file or folder: in the working folder, in the project's, or beside the notebooks."""
        places = [base / Path(str(name)).expanduser() for base in (Path.cwd(), self.home, NOTEBOOKS)]
        return next(filter(Path.exists, places), places[0])

    def choose(self, quick: Value, full: Value) -> Value:
        return quick if self.profile == "quick" else full

    @property
    def digits(self) -> Splits:
        with chdir(self.home):  # A download goes to ./data.
            return quick_digits() if self.profile == "quick" else full_digits(self.data_dir)

    @property
    def omniglot(self) -> list[Episode]:
        with chdir(self.home):
            return official_runs(self.data_dir)

    @property
    def faces(self) -> Splits:
        return face_splits(self.choose(quick=400, full=2000))

    def _victim_job(self, seed: int) -> Job:
        return Job(train_ordinary_cnn, self.digits.pool, self.choose(quick=400, full=1500), seed)

    def victim(self, seed: int) -> nn.Module:
        """The ordinary CNN that this seed's ambiguous digits are made to fool."""
        return run_cached(self.out / "cache", [self._victim_job(seed)])[0]

    def ambiguous(self, seed: int, bound: float = BOUND, count: int | None = None, aim: int | None = AIM) -> Labelled:
        """The first `count` test digits, perturbed. Without an `aim`, each gets a random wrong target."""
        return self.perturbed(self.digits.test.take(slice(count)), [(seed, bound)], aim)[0]

    def perturbed(
        self, digits: Labelled, attacks: Sequence[tuple[int, float]], aim: int | None = AIM
    ) -> list[Labelled]:
        """The digits under each attack, which is given by its victim's seed and its bound."""
        targets = wrong_targets(digits.y, aim)
        jobs = [Job(perturb, self._victim_job(seed), digits.X, targets, bound) for seed, bound in attacks]
        return [Labelled(moved, digits.y) for moved in run_cached(self.out / "cache", jobs)]

    def bsnn(self, **changes: Any) -> BSNN:
        """An unfitted BSNN with this run's settings."""
        known = BSNN().get_params().keys() - {"random_state", "device"}
        for name in (self.settings | changes).keys() - known:
            raise ValueError(f"BSNN has no setting {name!r}; it has {', '.join(sorted(known))}")
        model = BSNN(**self.settings | changes)
        model.check_settings()
        return model

    def seeded(self, model: Any, seed: int) -> Any:
        """An unfitted copy of `model` with this seed, on the run's device."""
        device = {"device": self.options.device} if "device" in model.get_params() else {}
        return seeded(model, seed).set_params(**device)

    def fitted(self, model: Value) -> Value:
        """`model`, fitted to the draw of `per_class` digits that `seed` fixes. It stays on the CPU."""
        draw = self.digits.pool.draw(self.per_class, self.seed)
        return run_cached(self.out / "cache", [fit_job(seeded(model, self.seed), *draw)])[0]

    def run(self, function: Callable[..., Value], *arguments: Any) -> Value:
        """`function(*arguments)`, cached."""
        return self.map(function, [arguments])[0]

    def map(self, function: Callable[..., Value], jobs: Iterable[tuple]) -> list[Value]:
        """`function(*arguments)` for each job, cached and in parallel."""
        return run_cached(self.out / "cache", [Job(function, *arguments) for arguments in jobs])

    def runs(self, tasks: Sequence[Task], tolerated: tuple = ()) -> pd.DataFrame:
        """`run_tasks` on the run's device. A BSNN whose name is empty gives all its rows of the tables."""
        on_device = [task._replace(model=self.seeded(task.model, task.seed)) for task in tasks]
        return run_tasks(on_device, self.out / "cache", STAGES, tolerated)

    def grid(
        self,
        models: Mapping[str, Any],
        pool: Labelled,
        tests: Mapping[str, Labelled],
        sizes: Sequence[int],
        seeds: Sequence[int],
    ) -> pd.DataFrame:
        """The runs of every model on the same draws from `pool`, tested on each of `tests`."""
        return self.runs(grid_of(models, pool, tests, sizes, seeds))
