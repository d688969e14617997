"""The graph of a pile: each image is joined to those most like it. Nothing here needs a label to build."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse
from sklearn.neighbors import NearestNeighbors
from torch import Tensor
from usearch.index import Index

from bsnn_lib.imaging.chunks import in_chunks
from bsnn_lib.models.plus.vision import Vision
from bsnn_lib.progress import progress

WEIGHTS = {"semantic": 1.0, "upright": 0.5}  # of each pathway in a code
COMPONENTS, SAMPLE = 100, 1500
MOST_EXACT = 25_000  # In a larger pile, an approximate search for neighbours is faster.
SHRINKING = 200.0  # A direction that holds a share v of what replay changes shrinks by √(1 + SHRINKING v).


@dataclass
class Coder:
    """From fixated ink to codes: two pathways' principal components, shrunk where replay moves them."""

    vision: Vision
    means: dict[str, Tensor]
    axes: dict[str, Tensor]

    @classmethod
    def fit(cls, vision: Vision, seen: Tensor, generator: torch.Generator) -> Self:
        # A small pile is replayed several times over.
        order = torch.randperm(len(seen), generator=generator)
        chosen, turns = order[:SAMPLE], torch.arange(min(SAMPLE, 10 * len(seen))) % len(seen)
        coder = cls(vision, {}, {})
        for name in WEIGHTS if vision.retina else ["semantic"]:  # Without a retina, all views are the same.
            viewed, features = vision.view(name, seen[chosen]), partial(vision.features, name)
            still = in_chunks(features, viewed, 50)[turns]
            moved = in_chunks(features, vision.replay(name, viewed[turns], generator), 50)
            coder.means[name] = still.mean(0)
            rows = torch.cat([moved, still]) - coder.means[name]
            axes = torch.randn(rows.shape[1], COMPONENTS, generator=generator).to(rows)
            for _ in range(4):  # Subspace iteration comes near enough to the principal components, and far sooner.
                axes = torch.linalg.qr(rows.T @ (rows @ axes)).Q
            change = (moved - still) @ axes
            variance, directions = torch.linalg.eigh(change.T @ change)
            coder.axes[name] = axes @ directions * (1 + SHRINKING * F.normalize(variance, p=1, dim=0)).rsqrt()
        return coder

    def encode(self, seen: Tensor) -> Tensor:
        """Rows of unit length, with COMPONENTS for each pathway."""

        def part(name: str, some: Tensor) -> Tensor:
            return WEIGHTS[name] * F.normalize((self.vision.describe(name, some) - self.means[name]) @ self.axes[name])

        chunks = progress(seen.split(500), "describing the pile")
        return F.normalize(torch.cat([torch.cat([part(name, some) for name in self.axes], dim=1) for some in chunks]))


def distinct(seen: Tensor) -> np.ndarray:
    """The rows that repeat no earlier one. Copies would be each other's only neighbours."""
    first: dict[bytes, int] = {}
    for row, picture in enumerate(in_chunks(lambda some: (255 * some).round().byte(), seen, 500).cpu().numpy()):
        first.setdefault(picture.tobytes(), row)
    return np.array(list(first.values()))


def _search(codes: np.ndarray, count: int) -> Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]:
    """A function from some codes to the distances and the rows of their `count` nearest, the nearest first."""
    if len(codes) <= MOST_EXACT:
        return NearestNeighbors(n_neighbors=count, algorithm="brute").fit(codes).kneighbors
    index = Index(ndim=codes.shape[1], metric="l2sq", dtype="f32", expansion_add=40, expansion_search=32)
    for rows in progress(np.array_split(np.arange(len(codes)), 20), "indexing"):
        index.add(rows, codes[rows], threads=1)  # On more threads, the index would differ from run to run.

    def search(some: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        found = index.search(some, count, threads=torch.get_num_threads())
        return np.sqrt(found.distances.clip(0)), found.keys.astype(int)

    return search


def neighbour_graph(codes: np.ndarray, neighbours: int) -> sparse.csr_array:
    """Symmetric weights (n, n). Each end of an edge gives exp(-4 d² / r²), where r reaches its farthest neighbour."""
    neighbours = min(neighbours, len(codes) - 1)
    search, parts = _search(codes, neighbours + 1), np.array_split(codes, 1 + len(codes) // 4000)
    found = [search(some) for some in progress(parts, "linking")]
    distances, nearest = (np.concatenate(part)[:, 1:] for part in zip(*found, strict=True))
    weights = np.exp(-4 * (distances / distances[:, -1:].clip(1e-3)) ** 2).astype(np.float32)
    starts = neighbours * np.arange(len(codes) + 1)
    graph = sparse.csr_array((weights.ravel(), nearest.ravel(), starts), shape=(len(codes), len(codes)))
    return (graph + graph.T).astype(np.float32)


def diffuse(graph: sparse.csr_array, values: np.ndarray, steps: int, keep: float = 0.0) -> np.ndarray:
    """Each step gives a row of (n, k) values its neighbours' mean, but for a share `keep` of what it began with."""
    walk, spread = sparse.diags_array((1 - keep) / graph.sum(1)) @ graph, values
    for _ in range(steps):
        spread = walk @ spread + keep * values
    return spread


def poisson(graph: sparse.csr_array, sources: np.ndarray, steps: int = 100) -> np.ndarray:
    """Poisson learning (Calder et al., 2020): (n, classes) potentials, each class pouring in the same amount."""
    degree, poured = graph.sum(1)[:, None], sources / sources.sum(0)
    walk, inflow = sparse.diags_array(1 / degree[:, 0]) @ graph, (poured - poured.mean(1, keepdims=True)) / degree
    potentials = np.zeros_like(inflow)
    for _ in range(steps):
        potentials = walk @ potentials + inflow
    return potentials
