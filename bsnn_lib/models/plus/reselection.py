"""Block 6 of BSNNPlus: in a close call, the scores shift towards the candidates that leave least unexplained."""

from dataclasses import dataclass

from torch import Tensor

from bsnn_lib.models.plus.exemplars import Exemplars
from bsnn_lib.models.plus.matching import mismatch
from bsnn_lib.models.plus.pathways import Pathways, close_calls


@dataclass
class Reselection:
    lead: float = 0.1  # A call is close where the best class leads by less.
    candidates: int = 3
    matched: int = 8  # of each candidate's nearest exemplars
    weight: float = 0.08  # of the log mismatch against the scores, times the root of the number matched

    def close_calls(self, pathways: Pathways, scores: Tensor) -> Tensor:
        # Pieces are matched as they lie, which says little where a symbol may lie any way round.
        return close_calls(scores, self.lead if pathways.vision.turns == "none" else 0.0)

    def revised(
        self, pathways: Pathways, exemplars: Exemplars, seen: Tensor, scores: Tensor, sharpness: float
    ) -> Tensor:
        """The (n, classes) scores of this ink after a second look. The candidates keep their joint probability."""
        if not len(close := self.close_calls(pathways, scores)):
            return scores
        seen, (leading, candidates) = seen[close], scores[close].topk(min(self.candidates, scores.shape[1]))
        nearest = exemplars.nearest(pathways.encode(seen), candidates, self.matched)
        revised = leading - self.weight * nearest.shape[2] ** 0.5 * exemplars.match(
            pathways.vision, mismatch, seen, nearest
        )
        shared = (sharpness * revised).log_softmax(1) + (sharpness * leading).logsumexp(1, keepdim=True)
        return scores.index_copy(0, close, scores[close].scatter(1, candidates, shared / sharpness))
