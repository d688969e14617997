"""BSNN, the paper's model. Each choice that the paper leaves open is a parameter: see docs/open-choices.md."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from bsnn_lib.datasets.arrays import checked_images
from bsnn_lib.imaging.canvas import as_bytes
from bsnn_lib.imaging.chunks import single_precision
from bsnn_lib.models.bsnn.concepts import Concepts
from bsnn_lib.models.bsnn.episodic import CDBN, CDBNSettings
from bsnn_lib.models.bsnn.features import BATCH, Features, Hierarchy
from bsnn_lib.models.bsnn.integration import Integration, Training
from bsnn_lib.models.bsnn.second_look import SecondLook
from bsnn_lib.models.bsnn.semantic import Semantics
from bsnn_lib.models.bsnn.settings import PATHWAYS, STRUCTURAL, check, check_memory
from bsnn_lib.models.calibration import Calibration
from bsnn_lib.models.learner import ConceptLearner
from bsnn_lib.models.parameters import random_numbers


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
    batch_size = BATCH

    # Learning

    def check_settings(self) -> None:
        """Raise a ValueError if a parameter has a value that `fit` would refuse."""
        check(self.get_params())

    @single_precision()
    def episodic_recipe(self, X: ArrayLike) -> tuple[np.ndarray, CDBNSettings, int, str]:
        """The arguments with which `CDBN.fit` learns this model's block 1 from the images X."""
        self.check_settings()
        images = checked_images(X)
        return self._recipe(self._begun(X, images, np.zeros(len(images)))._seen(images))

    def _recipe(self, seen: Tensor) -> tuple[np.ndarray, CDBNSettings, int, str]:
        settings = CDBNSettings(**{field.name: getattr(self, field.name) for field in fields(CDBNSettings)})
        # The first number seeds the later blocks.
        seed = int(random_numbers(self.random_state).randint(2**31 - 1, size=2)[1])
        return seen.cpu().numpy(), settings, seed, self.device

    def fit(self, X: ArrayLike, y: ArrayLike, cdbn: CDBN | None = None) -> Self:
        """Learn all the blocks; or, given `CDBN.fit(*model.episodic_recipe(images))`, those after the first."""
        if cdbn is not None and not vars(cdbn.settings).items() <= self.get_params().items():
            raise ValueError(f"cdbn was trained with {cdbn.settings}, but this model is {self!r}")
        return self._fit_with(X, y, cdbn=cdbn)

    def _fit(self, seen: Tensor, labels: Tensor, generator: torch.Generator, cdbn: CDBN | None = None) -> None:
        check_memory(self.get_params(), len(self.learnt_), seen)
        cdbn = cdbn or CDBN.fit(*self._recipe(seen))
        semantics = Semantics.fit(cdbn, self.n_semantic, self.grouping, self.patches, self.semantic_map, generator)
        self._learn_classes(cdbn, semantics, seen, labels, generator)

    def _refit(self, seen: Tensor, labels: Tensor, pile: Tensor, generator: torch.Generator, anew: bool) -> None:
        if anew:
            self._fit(seen, labels, generator)
        else:  # Blocks 1 and 2 stay as they are: new concepts are formed on the existing semantic features.
            check_memory(self.get_params(), len(self.learnt_), seen)
            self._learn_classes(self.cdbn_, self.semantics_, seen, labels, generator)

    def _learn_classes(
        self, cdbn: CDBN, semantics: Semantics, seen: Tensor, labels: Tensor, generator: torch.Generator
    ) -> None:
        """Positions, relations and concepts (blocks 3 and 4), then the classifiers and their weights (block 5)."""
        self.hierarchy_ = Hierarchy(cdbn, semantics, self.tuning_width, self.direction_width)
        self.exemplars_, self.exemplar_labels_, self._memo = as_bytes(seen), labels, {}
        training = Training(self.C, self.variance_floor, self.prior, labels.bincount())
        few = training.counts[labels] <= self.recall_up_to
        rows = self.hierarchy_.rows(seen, seen[few], generator)
        self.integration_, scores, truth = Integration.fit(
            rows, labels, few, training, self.fused.split("+"), self.fusion, generator
        )
        self.concepts_ = Concepts.fit(rows, labels).with_limit(rows, labels, self.integration_)
        self.calibration_ = Calibration.fit(scores, truth, usual_sharpness=1.0).with_ceiling(scores, truth)

    def _exemplars(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.exemplars_ / 255, self.exemplar_labels_, torch.ones_like(self.exemplar_labels_, dtype=torch.bool)

    def _distances(self, seen: Tensor, others: Tensor) -> Tensor:
        return torch.cdist(self.framing_.aligned(seen).flatten(1), self.framing_.aligned(others).flatten(1))

    # Answering

    @cached_property
    def _memo(self) -> dict[Any, Any]:
        """What block 6 works out from the exemplars when it first needs it."""
        return {}

    def _second_look(self) -> SecondLook:
        self.check_settings()
        training = Training(self.C, self.variance_floor, self.prior, self.exemplar_labels_.bincount())
        learnt = self.hierarchy_, self.concepts_, self.integration_, training, self.exemplars_, self.exemplar_labels_
        return SecondLook(*learnt, self.second_look, self.closeness, self._memo)

    def _features(self, seen: Tensor) -> Features:
        self._check_learnt()
        return self.hierarchy_.features(seen)

    def _decide(self, seen: Tensor, familiarity: bool) -> tuple[Tensor, Tensor | None]:
        features, block5 = self._features(seen), self.integration_
        answers = block5.answers(features, block5.fused)
        scores = self._second_look().reselect(features, answers) if self.reselect else block5.integrate(answers)
        familiar = self.concepts_.unfamiliarity(features, block5) <= self.concepts_.limit if familiarity else None
        return self.calibration_.proba(scores), familiar

    def _pathway_proba(self, seen: Tensor) -> Tensor:
        return torch.stack(list(self.integration_.answers(self._features(seen), PATHWAYS).values()), dim=1).exp()

    def stage_proba(self, X: ArrayLike) -> dict[str, np.ndarray]:
        """The (n, classes) probabilities of every pathway, then "integrated" and "reselected", in one pass.

        They are the paper's own, without calibration. With `cumulative`, the semantic and structural rows are
        multiplied by those that they are built on.
        """

        def stages(seen: Tensor) -> Tensor:
            features = self._features(seen)
            answers = self.integration_.answers(features, PATHWAYS)
            rows = answers | {"integrated": self.integration_.integrate(answers)}
            rows["reselected"] = self._second_look().reselect(features, answers)
            if self.cumulative:
                rows["semantic"] = answers["layer2"] + answers["semantic"]
                rows |= {name: rows["semantic"] + answers[name] for name in STRUCTURAL}
            return torch.stack(list(rows.values()), dim=1).softmax(2)

        proba = self._by_class(self._map(stages, X))
        return dict(zip((*PATHWAYS, "integrated", "reselected"), proba.swapaxes(0, 1), strict=True))

    def unfamiliarity(self, X: ArrayLike) -> np.ndarray:
        """How unlike every learnt concept each image is, from 0 (the same pattern as one of them) to 2."""
        self._check_learnt()
        return self._map(lambda seen: self.concepts_.unfamiliarity(self._features(seen), self.integration_), X)

    # Looking inside

    @property
    def cdbn_(self) -> CDBN:
        return self.hierarchy_.cdbn

    @property
    def semantics_(self) -> Semantics:
        return self.hierarchy_.semantics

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
        return self.concepts_.means[pathway][number].reshape(shape).cpu().numpy().copy()

    def selection(self, candidates: ArrayLike) -> dict[str, np.ndarray]:
        """The blocks that tell these classes apart, by pathway; and as "s", equation 3's s_k for them.

        s_k is 1 for the episodic features that make up a semantic feature whose positions are selected, else 0.
        """
        check_is_fitted(self)
        rivals = torch.from_numpy(np.isin(self.learnt_, candidates)).to(self.device)
        if rivals.sum() < 2:
            raise ValueError(f"re-selection needs two or more of the classes {self.classes_}, not {candidates!r}")
        selection = {name: self._second_look().selected(name, rivals) for name in STRUCTURAL}
        cluster = self.semantics_.cluster
        selection["s"] = (selection["position64"][cluster] & (cluster >= 0)).float()
        return {name: kept.cpu().numpy() for name, kept in selection.items()}

    def reconstruct(self, X: ArrayLike, s: np.ndarray | None = None) -> np.ndarray:
        """Equation 3: block 1's input as reconstructed from layer 2, with episodic feature k weighted by s[k]."""
        weights = None if s is None else torch.tensor(s, dtype=torch.float32, device=self.device)
        return self._map(lambda seen: self.cdbn_.reconstruct(self.cdbn_.settings.visible(seen), weights)[:, 0], X)
