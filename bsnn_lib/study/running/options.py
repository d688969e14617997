"""How a run computes. What it computes is set by a notebook's parameters alone.

Each option is the variable BSNN_NAME of the environment, which reaches a notebook, a script and `compare` alike.
The flags of `bsnn run` set these variables for its kernels.
"""

import os
from dataclasses import asdict, dataclass
from typing import Self


@dataclass(frozen=True)
class Options:
    jobs: int = 0  # parallel fits; 0: one for each core
    scheduler: str = ""  # the address of a Dask cluster, which then runs the fits
    device: str = "cpu"
    overwrite: bool = False  # whether an experiment may write over a standard run
    experiment: bool = False  # whether a notebook with standard parameters is part of an experiment all the same

    @classmethod
    def from_environment(cls) -> Self:
        given = {name: os.environ.get(f"BSNN_{name.upper()}", "") for name in asdict(cls())}
        if not (given["jobs"] or "0").isdecimal():
            raise ValueError(f"BSNN_JOBS must be a whole number, not {given['jobs']!r}")
        overwrite, experiment = (given[name] not in ("", "0") for name in ("overwrite", "experiment"))
        return cls(int(given["jobs"] or 0), given["scheduler"], given["device"] or "cpu", overwrite, experiment)

    def as_environment(self) -> dict[str, str]:
        values = asdict(self).items()
        return {f"BSNN_{name.upper()}": str(int(value) if isinstance(value, bool) else value) for name, value in values}
