"""`bsnn publish`: the one way to replace published results, a notebook at a time."""

import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bsnn_lib.atomic import replacing, write
from bsnn_lib.study.running.manifest import SHARED, checksum, holds_experiment, read_manifest, write_manifest
from bsnn_lib.study.running.shipped import ROOT, reference_of
from bsnn_lib.study.running.tables import RUN, TableError, check_results, read_table

Entries = dict[str, dict[str, Any]]  # a manifest's, by notebook


def _chosen(folder: Path, entries: Entries, names: Sequence[str]) -> Entries:
    chosen: Entries = {}
    for name in names:
        matching = {key: entry for key, entry in entries.items() if name in (key, key[3:]) or name.zfill(2) == key[:2]}
        if not matching:
            raise ValueError(f"{folder} has no run of {name!r}, only of {', '.join(entries)}")
        chosen |= matching
    return chosen or entries


def _faults(folder: Path, entry: dict[str, Any]) -> Iterator[str]:
    if not re.fullmatch("[0-9a-f]+", entry.get("commit") or "") or "files" not in entry:
        yield f"it was not run from a clean commit of this version, but from {entry.get('commit')}"
    for name, expected in entry.get("files", {}).items():
        path = folder / name
        if not path.is_file():
            yield f"{name} is missing"
        elif name not in SHARED and checksum(path) != expected:
            yield f"{name} has changed since the notebook wrote it"
        elif path.suffix == ".csv":
            try:
                check_results(name, read_table(path))
            except TableError as error:
                yield str(error)


def _merged_runs(folder: Path, target: Path) -> tuple[pd.DataFrame, dict[str, np.ndarray]]:
    """The run's runs and predictions, with the published ones of every other data set, model and size."""
    runs, arrays = read_table(folder / "runs.csv"), _predictions(folder)
    for run in runs.itertuples():
        said = arrays.get(f"{run.dataset}/{run.model}/{run.per_class}/{run.seed}")
        if said is None or abs(100 * np.mean(said != arrays[f"{run.dataset}/truth"]) - run.error) > 1e-3:
            raise TableError(f"runs.csv does not match predictions.npz for {run.model} on {run.dataset}")
    if not (target / "runs.csv").exists():
        return runs, arrays
    old, cells = read_table(target / "runs.csv"), {key.rpartition("/")[0] for key in arrays}
    old = old[~(old.dataset + "/" + old.model + "/" + old.per_class.astype(str)).isin(cells)]
    kept = {key: said for key, said in _predictions(target).items() if key.rpartition("/")[0] not in cells}
    return pd.concat([old, runs]).sort_values(RUN), kept | arrays


def _predictions(folder: Path) -> dict[str, np.ndarray]:
    if not (folder / "predictions.npz").exists():
        return {}
    try:
        with np.load(folder / "predictions.npz") as file:
            return dict(file)
    except Exception as error:  # zipfile's, zlib's and NumPy's errors share no base class.
        raise TableError(f"{folder / 'predictions.npz'} is damaged: {error}") from error


def _listed(entries: Entries, field: str) -> set[str]:
    return {name for entry in entries.values() for name in entry.get(field, [])}


def publish(folder: Path, names: Sequence[str] = (), drop: Collection[str] = ()) -> Iterator[str]:
    """Publish what these notebooks, by default all that were run, wrote to the folder. The others' results stay.

    Nothing is written unless all is well. A published table that no notebook writes any more must be named in `drop`.
    """
    folder = folder.expanduser().absolute()
    manifest = read_manifest(folder)
    if not manifest.get("notebooks") or holds_experiment(manifest):
        raise ValueError(f"{folder} holds no standard run of `bsnn run` or `bsnn bench`")
    full, target = manifest["profile"] == "full", reference_of(manifest["profile"])
    if not (ROOT / ".git").exists() or folder.resolve() == target.resolve():
        raise ValueError("publishing copies a run's folder into a checkout of the project")
    new, old = _chosen(folder, manifest["notebooks"], names), read_manifest(target).get("notebooks", {})
    faults = [f"{name}: {fault}" for name, entry in new.items() for fault in _faults(folder, entry)]
    lost = _listed(old, "tables") - _listed(old | new, "tables")
    faults += [f"the run lacks the table {name}. If it is meant to go, add --drop {name}" for name in lost - set(drop)]
    if faults:
        raise ValueError("\n".join([f"{folder} was not published:", *sorted(faults)]))
    runs, arrays = _merged_runs(folder, target) if "runs" in _listed(new, "tables") else (None, {})

    # The quick profile's tables are a reference for `bsnn verify`, which needs nothing else.
    for name in _listed(new, "files") - set(SHARED):
        if full or name.endswith(".csv"):
            write(target / name, (folder / name).read_bytes())
    if runs is not None:
        write(target / "runs.csv", runs.to_csv(index=False, float_format="%.4f").encode())
    if arrays and full:
        with replacing(target / "predictions.npz") as partial, partial.open("wb") as file:
            np.savez_compressed(file, **arrays)  # type: ignore[arg-type]
    entries = {name: entry | {"files": sorted(entry["files"])} for name, entry in new.items()}
    about = {key: manifest[key] for key in ("profile", "data_checksums")}
    write_manifest(target, about | {"notebooks": dict(sorted((old | entries).items()))})
    for name in (_listed(old, "files") - _listed(old | new, "files")) | {f"{name}.csv" for name in lost}:
        (target / name).unlink(missing_ok=True)
    for name, entry in new.items():
        yield f"Published {name} of commit {entry['commit'][:7]}: {', '.join(entry['tables']) or 'no tables'}"
