"""Blocks 1–4 in a row: from images to what each pathway's classifier sees."""

from dataclasses import dataclass

import torch
from torch import Tensor

from bsnn_lib.imaging.chunks import chunk_size
from bsnn_lib.models.bsnn.episodic import CDBN
from bsnn_lib.models.bsnn.position import object_centre, position_matrices
from bsnn_lib.models.bsnn.relation import relationship_matrices
from bsnn_lib.models.bsnn.semantic import Semantics
from bsnn_lib.models.bsnn.settings import PATHWAYS
from bsnn_lib.progress import progress

BATCH = 50
Features = dict[str, Tensor]  # by pathway


@dataclass
class Hierarchy:
    cdbn: CDBN
    semantics: Semantics
    tuning_width: float
    direction_width: float

    def features(self, seen: Tensor, recall: torch.Generator | None = None) -> Features:
        """Of (n, s, s) images or, given a generator, of recalled copies of them."""
        visible = self.cdbn.settings.visible(seen)
        middle = self.cdbn.middle(self.cdbn.recall(visible, recall) if recall else visible)
        episodic = self.cdbn.layer2.pooled(middle)
        semantic, centre = self.semantics.maps(middle, episodic), object_centre(seen)
        position16, position64 = (position_matrices(semantic, centre, cells, self.tuning_width) for cells in (4, 8))
        relation = relationship_matrices(position64, self.direction_width)
        return dict(zip(PATHWAYS, (middle, episodic, semantic, position16, position64, relation), strict=True))

    def rows(self, seen: Tensor, recalled: Tensor, generator: torch.Generator | None = None) -> Features:
        """Each pathway's (n, d) features of the images, followed by those of copies of the `recalled` ones."""
        size = chunk_size(BATCH, seen.device)
        batches = [self.features(batch) for batch in progress(seen.split(size), "Finding features")]
        batches += [self.features(recalled[at : at + size], generator) for at in range(0, len(recalled), size)]
        return {name: torch.cat([batch.pop(name).flatten(1) for batch in batches]) for name in PATHWAYS}
