"""Older model files, brought to today's format a step at a time.

Each number here was a constant in the code of the release that wrote the file. None may follow today's code.
"""

import math
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

Fields = dict[str, Any]
FILE_SHAPE = [32, 32]  # Before format 3, `read_images` gave plain arrays of this shape.


class Part(dict):
    """A stored dataclass: its name, and its fields."""

    def __init__(self, name: str, /, **fields: Any) -> None:
        super().__init__(fields)
        self.name = name


def migrated(model: str, version: int, parameters: Fields, fitted: Fields) -> tuple[Fields, Fields]:
    if version < 2:
        _to_format_2(model, parameters, fitted)
    return parameters, _to_format_3(model, parameters, fitted) if version < 3 else fitted


def completed(model: Any, version: int) -> Any:
    """The built model, with the limits of familiarity that its own release worked out from the exemplars."""
    if version < 3 and hasattr(model, "hierarchy_"):
        labels = model.exemplar_labels_
        rows = model.hierarchy_.rows(model.exemplars_ / 255, model.exemplars_[:0])
        model.concepts_ = model.concepts_.with_limit(rows, labels, model.integration_, flagged=0.05)
    if version < 2 and (learnt := getattr(model, "recogniser_", None)):
        learnt.familiarity = learnt.familiarity.fitted_to(learnt.shapes.ink, learnt.exemplars)
    return model


def _bytes(images: Tensor) -> Tensor:
    return (255 * images).round().clamp(0, 255).byte()


def _to_format_2(model: str, parameters: Fields, old: Fields) -> None:
    old |= {"format_1_": True, "frame_": None, "columns_": None, "declared_": None, "waiting_": None}
    if model == "BSNN":
        block1: Fields = {"n_maps": 40, "width1": 7, "width2": 5, "local_mean_width": 2.0, "input_gain": 4.0}
        block1 |= {"pooled_gain": 3.0, "filter_start": "kmeans", "start_norm": 0.6, "cd_steps": 100}
        block1 |= {"learning_rate": 0.03, "activity": 0.02, "activity2": 0.02}
        fused = ["layer2", "semantic", "position16", "position64", "relation"]
        parameters |= block1 | {"recall_up_to": 10, "n_semantic": 8, "grouping": "kmeans", "patches": "raw"}
        parameters |= {"semantic_map": "filter", "tuning_width": 0.6, "direction_width": 0.6, "C": 100.0}
        parameters |= {"variance_floor": 1.0, "fused": "+".join(fused), "fusion": "learnt", "prior": "counts"}
        parameters |= {"closeness": 0.5, "second_look": "mask", "cumulative": False}
        old["cdbn_"]["settings"], old["semantics_"]["semantic_map"] = Part("CDBNSettings", **block1), "filter"
        old |= {"tuning_": [0.6, 0.6], "fused_": fused, "log_prior_": old["counts_"].log()}
        old |= {"exemplars_": _bytes(old["exemplars_"]), "ceiling_": 1.0, "centring_": 1.0}
    elif model == "BSNNPlus":
        learnt = {name: old[f"{name}_"] for name in ("filled", "thinnest", "filters", "parts", "axes")}
        old["vision_"] = Part("Vision", **learnt, turns="none", power=1.0, retina=True, refixate=True)
        old |= {"confidence_": {"sharpness": 10.0, "discount": 0.0}, "placement_": None, "keeps_marks_": False}
        old |= {"leads_": {"semantic": 0.4, "upright": 0.2, "re-selection": 0.12}, "most_mismatch_": None}
        old["exemplars_"] = torch.stack([old["exemplars_"]] * 2, dim=1)
        old["places_"] = torch.zeros(len(old["labels_"]), 3)
        old["self_labelled_"] = torch.zeros_like(old["labels_"], dtype=torch.bool)
    elif model == "HMAX":
        old["calibration_"] = {"sharpness": 1.0, "least_familiar": math.log(len(old["learnt_"])) / 2, "ceiling": 1.0}
        old["softness_"] = torch.zeros(())
    else:
        old["calibration_"] = {"sharpness": 40.0, "least_familiar": 0.7, "ceiling": 1.0}
        old["handicap_"] = torch.zeros(())


def _to_format_3(model: str, parameters: Fields, old: Fields) -> Fields:
    learnt, declared = old["learnt_"], old["declared_"]
    new = {name: old[name] for name in ("learnt_", "n_features_in_", "columns_")}
    new["classes_"] = np.sort(learnt) if declared is None else np.union1d(learnt, declared)
    new |= {"blank_classes_": learnt[:0], "format_1_": old.get("format_1_", False)}
    of_files = old["image_shape_"] == FILE_SHAPE
    if model in ("BSNN", "BSNNPlus"):
        # Today's reader frames a file's ink a little differently.
        new |= {"waiting_": old["waiting_"], "same_within_": 1.5 if of_files else 0.1}
    if model == "BSNNPlus":
        return new | _plus(parameters, old, of_files)
    side = min(max(*old["image_shape_"], 28), 48)
    new["framing_"] = Part("Framing", side=side + -side % 4, frame=old["frame_"], of_records=of_files)
    new["framing_"] |= {"own_shape": FILE_SHAPE if of_files else None, "faint": 0.0 if old["frame_"] is None else 0.6}
    if model == "BSNN":
        return new if old["waiting_"] is not None else new | _bsnn(old)
    calibration = old["calibration_"]
    new["calibration_"] = _calibration(calibration["sharpness"], 0.0, calibration["ceiling"])
    new["least_familiar_"] = calibration["least_familiar"]
    return new | (_hmax(old) if model == "HMAX" else _neocognitron(old))


def _calibration(sharpness: float, discount: float, ceiling: float) -> Part:
    return Part("Calibration", sharpness=sharpness, discount=discount, ceiling=ceiling, candidates=3)


def _bsnn(old: Fields) -> Fields:
    widths = dict(zip(("tuning_width", "direction_width"), old["tuning_"], strict=True))
    block5 = {name: old[f"{name}_"] for name in ("classifiers", "fused", "weights", "log_prior")}
    return {
        "hierarchy_": Part("Hierarchy", cdbn=old["cdbn_"], semantics=old["semantics_"], **widths),
        "integration_": Part("Integration", **block5),
        "concepts_": Part("Concepts", means=old["concepts_"], centring=old["centring_"], limit=0.7),
        "calibration_": _calibration(1.0, 0.0, old["ceiling_"]),
        "exemplars_": old["exemplars_"],
        "exemplar_labels_": old["exemplar_labels_"],
    }


def _hmax(old: Fields) -> Fields:
    s2 = old["s2_"]
    if s2.name == "Imprints":
        s2 |= {"bands": ((4, (5, 7)), (6, (9, 11))), "softening": 0.1}
    else:
        s2["bands"] = ((4, (7, 9)), (6, (11, 13, 15)), (9, (17, 19, 21)), (12, (23, 25, 27, 29)))
    return {"s2_": s2, "readout_": old["readout_"], "softness_": old["softness_"]}


def _neocognitron(old: Fields) -> Fields:
    network = old["network_"]
    if network.name == "Modern":
        network |= {"thetas": (0.4, 0.6, 0.4), "sigmas": (0.8, 0.7, 1.6), "candidates": 10}
    else:
        names = "s_planes c_planes window c_edge r_learning r q d_window d_edge stride pad alpha"
        levels = [
            (12, 8, 3, 0.5, 9, 2, 0.3, 5, 0.3, 2, 3, 2),
            (38, 22, 5, 0.75, 7 / 3, 1.5, 12, 5, 0.3, 2, 3, 0.03),
            (32, 30, 3, 0.1, 2, 2 / 3, 50, 3, 0.8, 1, 1, 0.5),
        ]
        network["levels"] = tuple(Part("Level", **dict(zip(names.split(), level, strict=True))) for level in levels)
        network["top_r"] = 0.25
    return {"network_": network, "class_bias_": old["handicap_"]}


def _plus(parameters: Fields, old: Fields, of_files: bool) -> Fields:
    retina = Part("Retina", fixates=parameters.get("retina", True), strong=0.45, working_side=512)
    if (rows := old["waiting_"]) is not None:
        return {"retina_": retina, "waiting_": _symbols(rows[:, :-3].unflatten(1, (2, 32, 32)), rows[:, -3:], of_files)}
    vision, leads, placement = old["vision_"], dict(old["leads_"]), old["placement_"]
    vision |= {"keeps_marks": old["keeps_marks_"], "thickest": 4.2, "faint": 0.0, "tones": 0.0}
    vision["neurons"] = Part("Neurons", rivalry=0.5, tuning_width=0.42, compression=0.37)
    vision["looks"] = {
        "episodic": Part("Look", deskew=0.0, aspect=0.5, share=1.0, replay=0.6),
        "semantic": Part("Look", deskew=1.0, aspect=0.6, share=0.85, replay=1.0),
        "upright": Part("Look", deskew=0.0, aspect=0.5, share=0.3, replay=0.6),
    }
    for readout in old["readouts_"].values():
        readout["gamma"] = 1.2
    if placement is not None:
        placement |= {"shape": 1.0, "strength": 0.4, "freedom": 4.0}
        if _misread(old["places_"], of_files):
            placement |= {"usual": _read_again(placement["usual"]), "weight": placement["weight"] / _STRETCH**2}
        usual, weight = (F.pad(placement[name], (0, 4)) for name in ("usual", "weight"))
        placement |= {
            "groups": torch.zeros(len(usual), dtype=torch.long),
            "usual": usual,
            "weight": weight.expand_as(usual),
        }
    exemplars = Part(
        "Exemplars", symbols=_symbols(old["exemplars_"], old["places_"], of_files), pieces=112, stiffness=2.2
    )
    exemplars |= {name: old[f"{name}_"] for name in ("labels", "self_labelled", "codes")}
    familiarity = Part("Familiarity", most_mismatch=old["most_mismatch_"], compared=4, weak_score=0.7, weakness=1.5)
    familiarity |= {"usual": -3.3, "deviation": 0.55, "fall": 0.4}
    recogniser = Part("Recogniser", placement=placement, exemplars=exemplars, familiarity=familiarity)
    recogniser["reselection"] = Part(
        "Reselection", lead=leads.pop("re-selection"), candidates=3, matched=8, weight=0.08
    )
    ink = Part("Pathways", vision=vision, readouts=old["readouts_"], leads=leads)
    recogniser["shapes"] = Part("Shapes", ink=ink, pictures=None)
    recogniser["calibration"] = _calibration(**old["confidence_"], ceiling=1.0)
    return {"retina_": retina, "recogniser_": recogniser, "pile_": None, "pile_size_": 0, "pile_unused_": ""}


# Format 2 took every 32×32 array for a file, whose place and size were a faint trace in its pixels, and magnified
# that trace. Of a plain array, this made measures that no picture can have.
_STRETCH = torch.tensor([1 / 16, 1 / 16, 0.06], dtype=torch.float32)


def _misread(places: Tensor, of_files: bool) -> bool:
    size = places[:, 2]
    return of_files and bool(((places.abs() > 0.6).any(1) | ((size > 0) & (size < 0.001))).any())


def _read_again(measures: Tensor) -> Tensor:
    """(n, 3) x, y and log size as they truly were."""
    return measures * _STRETCH + measures.new_tensor([0, 0, math.log(6.5 / 32) - 0.06 * math.log(0.2)])


def _symbols(pictures: Tensor, places: Tensor, of_files: bool) -> Part:
    place, size = places[:, :2], places[:, 2]
    if _misread(places, of_files):
        measures = _read_again(torch.column_stack([place, size.log()]))
        place, size = measures[:, :2], measures[:, 2].exp()
    unknown = {
        "size_on_page": torch.zeros_like(size),
        "colour": torch.zeros_like(places),
        "pictured": torch.zeros_like(size, dtype=torch.bool),
        "pictures": None,
    }
    return Part("Symbols", plain=pictures[:, 0], marked=pictures[:, 1], place=place, size=size, **unknown)
