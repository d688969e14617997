"""BSNN, the paper's model. Each choice that the paper leaves open is a parameter: see docs/open-choices.md."""

from dataclasses import asdict, dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from bsnn_lib.datasets.arrays import checked_images
from bsnn_lib.imaging.chunks import chunk_size, single_precision
from bsnn_lib.models.base import ConceptLearner
from bsnn_lib.models.bsnn.crbm import CRBM
from bsnn_lib.models.bsnn.episodic import CDBN, CDBNSettings
from bsnn_lib.models.bsnn.fusion import fuse, head_start, pathway_weights
from bsnn_lib.models.bsnn.position import object_centre, position_matrices
from bsnn_lib.models.bsnn.relation import relationship_matrices
from bsnn_lib.models.bsnn.reselection import attend, candidates_of, columns_of, selected_blocks, share_out
from bsnn_lib.models.bsnn.semantic import Semantics
from bsnn_lib.models.bsnn.settings import PATHWAYS, check
from bsnn_lib.models.calibration import assign_folds, capped, fit_ceiling
from bsnn_lib.models.softmax import Softmax
from bsnn_lib.progress import progress

FOLDS = 3
# The share of the mean that `unfamiliarity` takes off. With all of it, specks would resemble the sparsest concept.
CENTRING = 0.7
STRUCTURAL = ("position16", "position64", "relation")
MOST_WEIGHTS, MOST_FEATURES = 13_000_000, 1_000_000_000  # of one pathway: its classifier, and its training set

Features = dict[str, Tensor]


@dataclass(kw_only=True, eq=False, repr=False)
class BSNN(ConceptLearner):
    """The six blocks of Yin, Qiao et al. With `reselect=False` it is the paper's "BSNN Integrated".

    `cumulative` and block 6's parameters act at once. The others act at the next fit.
    """

    # Block 1
    n_maps: int = 40
    width1: int = 9
    width2: int = 4
    local_mean_width: float = 3.0
    input_gain: float = 18.0
    pooled_gain: float = 1.2
    filter_start: str = "kmeans"
    start_norm: float = 1.7
    cd_steps: int = 50
    learning_rate: float = 0.1
    activity: float = 0.065
    activity2: float = 0.008
    recall_up_to: int = 10
    # Block 2
    n_semantic: int = 8
    grouping: str = "kmeans"
    patches: str = "centred"
    semantic_map: str = "mean"
    # Blocks 3 and 4
    tuning_width: float = 0.6
    direction_width: float = 0.6
    # Block 5
    C: float = 100.0
    variance_floor: float = 1.0
    fused: str = "layer2+semantic+position64+relation"
    fusion: str = "learnt"
    prior: str = "equal"
    cumulative: bool = False
    # Block 6
    reselect: bool = False
    closeness: float = 0.8
    second_look: str = "mask"

    random_state: int | None = None
    device: str = "cpu"

    pathways = PATHWAYS
    parts = (CDBN, CDBNSettings, CRBM, Semantics, Softmax)
    batch_size = 50
    ceiling_, centring_ = 1.0, 1.0  # as in files of format 1

    def check_settings(self) -> None:
        """Raise a ValueError if a parameter has a value that `fit` would refuse."""
        check(self.get_params())

    @single_precision()
    def episodic_recipe(self, X: ArrayLike) -> tuple[np.ndarray, CDBNSettings, int, str]:
        """The arguments with which `CDBN.fit` learns this model's block 1 from the images X."""
        self.check_settings()
        images = checked_images(X)
        return self._recipe(torch.cat(list(self._begun(X, images, np.empty(0))._batches(images))))

    def _recipe(self, seen: Tensor) -> tuple[np.ndarray, CDBNSettings, int, str]:
        state = np.random.RandomState() if self.random_state is None else check_random_state(self.random_state)
        # The first number seeds the later blocks.
        return seen.cpu().numpy(), self._cdbn_settings(), int(state.randint(2**31 - 1, size=2)[1]), self.device

    def _cdbn_settings(self) -> CDBNSettings:
        return CDBNSettings(**{field.name: getattr(self, field.name) for field in fields(CDBNSettings)})

    def fit(self, X: ArrayLike, y: ArrayLike, cdbn: CDBN | None = None) -> Self:
        """Learn all the blocks; or, given `CDBN.fit(*model.episodic_recipe(images))`, those after the first."""
        if cdbn is not None and cdbn.settings != self._cdbn_settings():
            raise ValueError(f"cdbn was trained with {cdbn.settings}, but this model has {self._cdbn_settings()}")
        return self._fit_with(X, y, cdbn=cdbn)

    def _fit(self, seen: Tensor, labels: Tensor, generator: torch.Generator, cdbn: CDBN | None = None) -> None:
        self._check(seen)
        self.cdbn_ = cdbn or CDBN.fit(*self._recipe(seen))
        choices = self.n_semantic, self.grouping, self.patches, self.semantic_map
        self.semantics_ = Semantics.fit(self.cdbn_, *choices, generator)
        self._learn_classes(seen, labels, generator)

    def _partial_fit(self, seen: Tensor, labels: Tensor, generator: torch.Generator) -> None:
        """Blocks 1 and 2 stay as they are: new concepts are formed on the existing semantic features."""
        seen, labels = torch.cat([self.exemplars_ / 255, seen]), torch.cat([self.exemplar_labels_, labels])
        self._check(seen)
        self._learn_classes(seen, labels, generator)

    def _check(self, seen: Tensor) -> None:
        self.check_settings()
        side = seen.shape[-1]
        d = max(self.n_maps * (side // 2 + self.width2 - 1) ** 2, 64 * self.n_semantic, 9 * self.n_semantic**2)
        limits = {"classes": (len(self.learnt_), MOST_WEIGHTS // d), "images": (len(seen), MOST_FEATURES // d)}
        for what, (count, most) in limits.items():
            if count > most:
                raise ValueError(
                    f"{count:,} {what} need too much memory: at {side}×{side} pixels this BSNN learns at most "
                    f"{most:,}. Use fewer, smaller images, a smaller n_maps, or BSNNPlus"
                )

    def _learn_classes(self, seen: Tensor, labels: Tensor, generator: torch.Generator) -> None:
        """Concepts (block 4), then the classifiers and their weights (block 5)."""
        self.exemplars_, self.exemplar_labels_, self.counts_ = _as_bytes(seen), labels, labels.bincount()
        self.tuning_, self.fused_ = [self.tuning_width, self.direction_width], self.fused.split("+")
        self.log_prior_ = self.counts_.log() * (self.prior == "counts")
        self.centring_, self._memo = CENTRING, {}

        n, few = len(seen), self.counts_[labels] <= self.recall_up_to
        features = self._rows(seen, seen[few], generator)
        average = F.normalize(F.one_hot(labels).T.float(), p=1)
        self.concepts_ = {name: average @ features[name][:n] for name in PATHWAYS[1:]}

        # The pathways are weighed by their answers on images that they did not learn, nor learn a recalled copy of.
        fold = assign_folds(labels, FOLDS, generator)
        targets, folds = torch.cat([labels, labels[few]]), torch.cat([fold, fold[few]])
        self.classifiers_, held_out = {}, seen.new_zeros(n, len(self.fused_), len(self.learnt_))
        for name in progress(PATHWAYS, "Learning the pathways"):
            rows = features.pop(name)
            self.classifiers_[name] = self._classifier(rows, targets)
            for left_out in fold[fold >= 0].unique() if name in self.fused_ else ():
                classifier = self._classifier(rows[folds != left_out], targets[folds != left_out])
                held_out[fold == left_out, self.fused_.index(name)] = classifier.log_proba(rows[:n][fold == left_out])
        held_out, truth = held_out[fold >= 0], labels[fold >= 0]
        self.weights_ = pathway_weights(held_out, truth, self.log_prior_, self.fusion)
        self.ceiling_ = fit_ceiling(fuse(held_out, self.weights_, self.log_prior_), truth)

    def _classifier(self, rows: Tensor, labels: Tensor) -> Softmax:
        """A softmax over the classes that are among the labels."""
        classes, numbers = labels.unique(return_inverse=True)
        softmax = Softmax.fit(rows, numbers, self.C, self.variance_floor)
        if self.prior == "equal":
            softmax.bias += head_start(self.counts_[classes])
        return softmax

    def _features(self, seen: Tensor, recall: torch.Generator | None = None) -> Features:
        """Blocks 1–4, for the images or, given a generator, for recalled copies of them."""
        self._check_learnt()
        visible, (tuning_width, direction_width) = self.cdbn_.settings.visible(seen), self.tuning_
        middle = self.cdbn_.middle(self.cdbn_.recall(visible, recall) if recall else visible)
        episodic = self.cdbn_.layer2.pooled(middle)
        semantic, centre = self.semantics_.maps(middle, episodic), object_centre(seen)
        position16, position64 = (position_matrices(semantic, centre, cells, tuning_width) for cells in (4, 8))
        relation = relationship_matrices(position64, direction_width)
        return dict(zip(PATHWAYS, (middle, episodic, semantic, position16, position64, relation), strict=True))

    def _rows(self, seen: Tensor, recalled: Tensor, generator: torch.Generator | None = None) -> Features:
        """Each pathway's (n, d) features of the images, followed by those of copies of the `recalled` ones."""
        size = chunk_size(self.batch_size, self.device)
        batches = [self._features(batch) for batch in progress(seen.split(size), "Finding features")]
        batches += [self._features(recalled[at : at + size], generator) for at in range(0, len(recalled), size)]
        return {name: torch.cat([batch.pop(name).flatten(1) for batch in batches]) for name in PATHWAYS}

    @cached_property
    def _memo(self) -> dict[Any, Any]:
        """What is worked out from the exemplars when it is first needed."""
        return {}

    def _answers(self, features: Features, names: tuple[str, ...] | list[str]) -> Features:
        return {name: self.classifiers_[name].log_proba(features[name].flatten(1)) for name in names}

    def _integrate(self, answers: Features) -> Tensor:
        return fuse(torch.stack([answers[name] for name in self.fused_], dim=1), self.weights_, self.log_prior_)

    def _pathway_proba(self, seen: Tensor) -> Tensor:
        return torch.stack(list(self._answers(self._features(seen), PATHWAYS).values()), dim=1).exp()

    def _proba(self, seen: Tensor) -> Tensor:
        return self._decide(self._features(seen))

    def _assess(self, seen: Tensor) -> tuple[Tensor, Tensor]:
        features = self._features(seen)
        return self._decide(features), self._unfamiliarity(features) <= self._most_unfamiliarity()

    def _decide(self, features: Features) -> Tensor:
        answers = self._answers(features, self.fused_)
        scores = self._reselect(features, answers) if self.reselect else self._integrate(answers)
        return capped(scores.exp(), self.ceiling_)

    def stage_proba(self, X: ArrayLike) -> dict[str, np.ndarray]:
        """The (n, classes) probabilities of every pathway, then "integrated" and "reselected", in one pass.

        They are the paper's own, without `ceiling_`. With `cumulative`, the semantic and structural rows are
        multiplied by those that they are built on.
        """

        def stages(seen: Tensor) -> Tensor:
            features = self._features(seen)
            answers = self._answers(features, PATHWAYS)
            rows = answers | {"integrated": self._integrate(answers), "reselected": self._reselect(features, answers)}
            if self.cumulative:
                rows["semantic"] = answers["layer2"] + answers["semantic"]
                rows |= {name: rows["semantic"] + answers[name] for name in STRUCTURAL}
            return torch.stack(list(rows.values()), dim=1).softmax(2)

        proba = self._by_class(self._map(stages, X))
        return dict(zip((*PATHWAYS, "integrated", "reselected"), proba.swapaxes(0, 1), strict=True))

    def _reselect(self, features: Features, answers: Features) -> Tensor:
        """Block 6: look again at each ambiguous image, together with the others that have the same candidates."""
        self.check_settings()
        first = self._integrate(answers)
        candidates, scores = candidates_of(first, self.closeness), first.clone()
        for rivals in candidates[candidates.sum(1) > 1].unique(dim=0):
            rows = (candidates == rivals).all(1)
            second = {name: self._look_again(name, features[name][rows].flatten(1), rivals) for name in STRUCTURAL}
            if self.second_look in ("mask", "classifier"):
                scores[rows] = self._integrate({name: answer[rows] for name, answer in answers.items()} | second)
            else:
                scores[rows] = torch.stack(list(second.values())).sum(0)
        return share_out(first, candidates, scores)

    def _selected(self, name: str, rivals: Tensor) -> Tensor:
        k = len(self.semantics_.centres)
        return selected_blocks(self.classifiers_[name].weight[:, rivals], k * k if name == "relation" else k)

    def _look_again(self, name: str, rows: Tensor, rivals: Tensor) -> Tensor:
        """One structural pathway's (n, classes) scores from its selected blocks. Only the rivals' count."""
        classifier, concepts, selected = self.classifiers_[name], self.concepts_[name], self._selected(name, rivals)
        if self.second_look == "mask":
            return classifier.log_proba(attend(rows, selected, concepts[rivals]))
        kept = columns_of(selected, rows.shape[1])
        if self.second_look == "concept":
            return -torch.cdist((rows / classifier.scale)[:, kept], (concepts / classifier.scale)[:, kept]).square()
        if (key := (name, *rivals.nonzero()[:, 0].tolist())) not in self._memo:
            if "structures" not in self._memo:
                learnt = self._rows(self.exemplars_ / 255, self.exemplars_[:0])
                self._memo["structures"] = {pathway: learnt[pathway] for pathway in STRUCTURAL}
            theirs = rivals[self.exemplar_labels_]
            labels = self.exemplar_labels_[theirs]
            self._memo[key] = self._classifier(self._memo["structures"][name][theirs][:, kept], labels)
        return rows.new_zeros(len(rows), len(rivals)).masked_scatter(rivals, self._memo[key].log_proba(rows[:, kept]))

    def seen(self, X: ArrayLike) -> np.ndarray:
        """The images as the model takes them: (n, side, side), light on black."""
        return self._map(lambda seen: seen, X)

    def visible(self, X: ArrayLike) -> np.ndarray:
        """Block 1's input, (n, 1, v, v)."""
        return self._map(lambda seen: self.cdbn_.settings.visible(seen), X)

    def features(self, X: ArrayLike, pathway: str) -> np.ndarray:
        """What one pathway's classifier sees: maps, position matrices or relationship matrices, image by image."""
        if pathway not in PATHWAYS:
            raise ValueError(f"pathway must be one of {PATHWAYS}, not {pathway!r}")
        return self._map(lambda seen: self._features(seen)[pathway], X)

    def _number(self, label: Any) -> int:
        check_is_fitted(self)
        if label not in self.learnt_.tolist():
            raise ValueError(f"{label!r} is not one of the classes {self.classes_}")
        return self.learnt_.tolist().index(label)

    def examples(self, label: Any) -> np.ndarray:
        """The stored images of one class, as seen."""
        theirs = self._number(label) == self.exemplar_labels_
        return (self.exemplars_[theirs].float() / 255).cpu().numpy()

    @single_precision()
    def concept(self, pathway: str, label: Any) -> np.ndarray:
        """A class's mean features (section III-D), shaped like those of one image. Layer 1 has no concepts."""
        if pathway not in PATHWAYS[1:]:
            raise ValueError(f"pathway must be one of {PATHWAYS[1:]}, not {pathway!r}")
        number, shape = self._number(label), self._features(self.exemplars_[:1] / 255)[pathway].shape[1:]
        return self.concepts_[pathway][number].reshape(shape).cpu().numpy().copy()

    def selection(self, candidates: ArrayLike) -> dict[str, np.ndarray]:
        """The blocks that tell these classes apart, by pathway; and as "s", equation 3's s_k for them.

        s_k is 1 for the episodic features that make up a semantic feature whose positions are selected, else 0.
        """
        rivals = torch.from_numpy(np.isin(self.learnt_, candidates)).to(self.device)
        if rivals.sum() < 2:
            raise ValueError(f"re-selection needs two or more of the classes {self.classes_}, not {candidates!r}")
        selection, cluster = {name: self._selected(name, rivals) for name in STRUCTURAL}, self.semantics_.cluster
        selection["s"] = (selection["position64"][cluster] & (cluster >= 0)).float()
        return {name: kept.cpu().numpy() for name, kept in selection.items()}

    def reconstruct(self, X: ArrayLike, s: np.ndarray | None = None) -> np.ndarray:
        """Equation 3: block 1's input as reconstructed from layer 2, with episodic feature k weighted by s[k]."""
        weights = None if s is None else torch.tensor(s, dtype=torch.float32, device=self.device)
        return self._map(lambda seen: self.cdbn_.reconstruct(self.cdbn_.settings.visible(seen), weights)[:, 0], X)

    def _unfamiliarity(self, features: Features, own: Tensor | None = None) -> Tensor:
        """For training images, `own` gives their classes, and each is left out of its own concept."""
        cosines = []
        for name, concepts in self.concepts_.items():
            origin, scale = self.centring_ * self.classifiers_[name].mean, self.classifiers_[name].scale
            rows, concepts = (features[name].flatten(1) - origin) / scale, (concepts - origin) / scale
            cosines.append(F.normalize(rows) @ F.normalize(concepts).T)
            if own is not None:
                others = self.counts_[own, None] * concepts[own] - rows
                cosines[-1].scatter_(1, own[:, None], F.cosine_similarity(rows, others)[:, None])
        return 1 - torch.stack(cosines).mean(0).amax(1)

    def unfamiliarity(self, X: ArrayLike) -> np.ndarray:
        """How unlike every learnt concept each image is, from 0 (the same pattern as one of them) to 2."""
        return self._map(lambda seen: self._unfamiliarity(self._features(seen)), X)

    def _most_unfamiliarity(self) -> float:
        """What 95% of the training images stay within, each held out from its own concept."""
        if "limit" not in self._memo:
            labels, usable = self.exemplar_labels_, (self.counts_[self.exemplar_labels_] > 1).nonzero()[:, 0]
            sample = usable[:: len(usable) // 1000 + 1].split(self.batch_size) if len(usable) else ()
            scores = [self._unfamiliarity(self._features(self.exemplars_[at] / 255), labels[at]) for at in sample]
            self._memo["limit"] = float(torch.cat(scores).quantile(0.95, interpolation="higher")) if scores else 0.7
        return self._memo["limit"]

    def holds(self, X: ArrayLike) -> np.ndarray:
        """Whether each image is among the stored examples."""
        images = self._map(_as_bytes, X)
        examples = self.exemplars_ if self.waiting_ is None else _as_bytes(self.waiting_)
        stored = {image.tobytes() for image in examples.cpu().numpy()}
        return np.array([image.tobytes() in stored for image in images])

    @classmethod
    def from_format_1(cls, parameters: dict, fitted: dict) -> None:
        """Fill in the choices that were fixed when the file was written."""
        fused = list(PATHWAYS[1:])
        parameters |= asdict(CDBNSettings()) | {"recall_up_to": 10, "n_semantic": 8, "grouping": "kmeans"}
        parameters |= {"patches": "raw", "semantic_map": "filter", "tuning_width": 0.6, "direction_width": 0.6}
        parameters |= {"C": 100.0, "variance_floor": 1.0, "fused": "+".join(fused), "fusion": "learnt"}
        parameters |= {"prior": "counts", "closeness": 0.5, "second_look": "mask"}
        fitted |= {"tuning_": [0.6, 0.6], "fused_": fused, "log_prior_": fitted["counts_"].log()}
        fitted["exemplars_"] = _as_bytes(fitted["exemplars_"])


def _as_bytes(seen: Tensor) -> Tensor:
    return (255 * seen).round().clamp(0, 255).to(torch.uint8)
