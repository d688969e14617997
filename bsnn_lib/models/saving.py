"""Model files: one safetensors file, whose header describes the model in JSON and points to the tensors.

The three tables here are the format. They name all that a file holds, which includes the constants that prediction
depends on, so that tuning the code never changes a stored model's answers. Loading runs nothing from the file, and
builds nothing that they do not name. To change them, raise FORMAT and add a step to `migrations`.
"""

import hashlib
import json
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

import bsnn_lib
from bsnn_lib.atomic import write
from bsnn_lib.models.migrations import Part, completed, migrated
from bsnn_lib.models.parameters import check_device

FORMAT = 3
_LABELS = ("learnt_", "classes_", "blank_classes_", "n_features_in_", "columns_", "format_1_")
BEGUN = {  # what a model has from its first example on
    "BSNN": (*_LABELS, "framing_", "waiting_", "same_within_"),
    "BSNNPlus": (*_LABELS, "retina_", "waiting_", "same_within_"),
    "HMAX": (*_LABELS, "framing_"),
    "Neocognitron": (*_LABELS, "framing_"),
}
LEARNT = {  # and from its second class on
    "BSNN": ("hierarchy_", "integration_", "concepts_", "calibration_", "exemplars_", "exemplar_labels_"),
    "BSNNPlus": ("recogniser_", "pile_", "pile_size_", "pile_unused_"),
    "HMAX": ("softness_", "s2_", "readout_", "calibration_", "least_familiar_"),
    "Neocognitron": ("network_", "class_bias_", "calibration_", "least_familiar_"),
}
PARTS = {  # each one's module under bsnn_lib.models, and its fields
    "Calibration": ("calibration", "sharpness discount ceiling candidates"),
    "Framing": ("framing", "side frame of_records own_shape faint"),
    "Softmax": ("softmax", "mean scale weight bias"),
    "CDBN": ("bsnn.episodic", "layer1 layer2 errors settings"),
    "CDBNSettings": (
        "bsnn.episodic",
        "n_maps width1 width2 local_mean_width input_gain pooled_gain filter_start start_norm cd_steps learning_rate "
        "activity activity2",
    ),
    "Concepts": ("bsnn.concepts", "means centring limit"),
    "CRBM": ("bsnn.crbm", "weight hidden_bias visible_bias"),
    "Hierarchy": ("bsnn.features", "cdbn semantics tuning_width direction_width"),
    "Integration": ("bsnn.integration", "classifiers fused weights log_prior"),
    "Semantics": ("bsnn.semantic", "cluster centres detector semantic_map"),
    "Exemplars": ("plus.exemplars", "symbols labels self_labelled codes pieces stiffness"),
    "Familiarity": ("plus.familiarity", "most_mismatch compared weak_score weakness usual deviation fall"),
    "Look": ("plus.vision", "deskew aspect share replay"),
    "Neurons": ("plus.features", "rivalry tuning_width compression"),
    "Pathways": ("plus.pathways", "vision readouts leads"),
    "Pictures": ("plus.pictures", "pathways weights"),
    "Pile": ("plus.unlabelled.pile", "shapes calibration found symbols labels learnt share"),
    "Placement": ("plus.placement", "groups usual weight shape strength freedom"),
    "Readout": ("plus.readout", "mean axes rows landmarks weights gamma"),
    "Recogniser": ("plus.recogniser", "shapes placement calibration exemplars reselection familiarity"),
    "Reselection": ("plus.reselection", "lead candidates matched weight"),
    "Retina": ("plus.symbols", "fixates strong working_side"),
    "Shapes": ("plus.shapes", "ink pictures"),
    "Symbols": ("plus.symbols", "plain marked place size size_on_page colour pictured pictures"),
    "Vision": (
        "plus.vision",
        "filled thinnest filters parts axes turns power retina refixate keeps_marks thickest faint tones neurons looks",
    ),
    "Combinations": ("hmax", "bands"),
    "Imprints": ("hmax", "patches typical bands softening"),
    "Classic": ("neocognitron.model", "planes joins top labels levels top_r"),
    "Level": ("neocognitron.model", "s_planes c_planes window c_edge r_learning r q d_window d_edge stride pad alpha"),
    "Modern": ("neocognitron.model", "planes top members mutual thetas sigmas candidates"),
    "Planes": ("neocognitron.cells", "a b c"),
    "Taught": ("neocognitron.model", "planes joins top labels levels top_r"),
}


def save(model: BaseEstimator, path: str | Path) -> None:
    """Write a fitted model. A file that is already at `path` is replaced only once the new one is whole."""
    check_is_fitted(model)
    text, tensors = _described(model)
    header = {"bsnn_format": str(FORMAT), "model": text, "sha256": _checksum(text, tensors)}
    write(Path(path), safetensors.torch.save(tensors, header))


def load(path: str | Path, device: str = "cpu") -> Any:
    """The model that `save` wrote, on `device` wherever it was trained. Any other file raises a ValueError."""
    if not Path(path).is_file():
        raise FileNotFoundError(f"{path}: no such model file")
    check_device(device)
    try:
        with safe_open(path, "pt") as file:
            header = file.metadata() or {}
            if known := 1 <= (version := int(header["bsnn_format"])) <= FORMAT:
                # The copies stay valid whatever then happens to the file.
                tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
                if header["sha256"] != _checksum(header["model"], tensors):
                    raise ValueError("the checksum does not match")
                # A checksum shows only that the file is as it was written, not that it was written right.
                if not all(tensor.isfinite().all() for tensor in tensors.values()):
                    raise ValueError("some weights are NaN or infinite")
                _try_out(model := _model(header["model"], version, tensors, "cpu"))
    except (SafetensorError, LookupError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "can't allocate memory" in str(error):
            raise
        raise ValueError(f"{path}: damaged, or not a model file") from error
    if not known:
        raise ValueError(
            f"{path}: has format {version}, but this bsnn reads formats up to {FORMAT}: install a newer one"
        )
    if device == "cpu":
        return model
    text, tensors = _described(model)  # From here on, a failure is the device's and not the file's.
    return _model(text, FORMAT, tensors, device)


def _fields(name: str, fitted: dict[str, Any]) -> tuple[str, ...]:
    return BEGUN[name] + (LEARNT[name] if fitted.get("waiting_") is None else ())


def _described(model: BaseEstimator) -> tuple[str, dict[str, Tensor]]:
    name = type(model).__name__
    if name not in BEGUN or type(model) is not getattr(bsnn_lib, name):
        raise TypeError(f"a model file cannot hold a {name}")
    tensors: dict[str, Tensor] = {}
    parameters = model.get_params()
    del parameters["device"]
    if isinstance(parameters["random_state"], np.random.RandomState):  # It is the caller's, not the model's.
        parameters["random_state"] = None
    fitted = {field: getattr(model, field) for field in _fields(name, vars(model))}
    description = {"class": name, "parameters": _encode(parameters, tensors), "fitted": _encode(fitted, tensors)}
    return json.dumps(description), tensors


def _model(text: str, version: int, tensors: dict[str, Tensor], device: str) -> Any:
    description = json.loads(text)
    name = description["class"]
    parameters, fitted = migrated(name, version, *_decode([description["parameters"], description["fitted"]], tensors))
    if set(fitted) != set(_fields(name, fitted)):
        raise ValueError("these are not the model's fields")
    model = getattr(bsnn_lib, name)(**parameters, device=device)
    vars(model).update(_built(fitted, device))
    return completed(model, version)


def _try_out(model: Any) -> None:
    """Raise an error unless the weights fit one another and the classes. Noise makes close calls, too."""
    noise = np.random.default_rng(0).random((4, 16, 16)) ** 8
    answers = [model.predict_proba(noise)]
    if hasattr(model, "pathway_proba") and model.waiting_ is None:  # A clear case need not reach every pathway.
        answers += model.pathway_proba(noise[:1]).values()
    if not all(np.isfinite(proba).all() for proba in answers) or not set(model.learnt_) <= set(model.classes_):
        raise ValueError("the model does not give each class a probability")


def _part(name: str) -> tuple[type, list[str]]:
    module, fields = PARTS[name]
    return getattr(import_module(f"bsnn_lib.models.{module}"), name), fields.split()


def _encode(value: Any, tensors: dict[str, Tensor]) -> Any:
    """`value` as JSON data. Its tensors go into `tensors`, and leave their keys behind."""
    match value:
        case np.generic():
            return value.item()
        case None | bool() | int() | float() | str():
            return value
        case list():
            return [_encode(item, tensors) for item in value]
        case tuple() if type(value) is tuple:
            return {"tuple": _encode(list(value), tensors)}
        case dict() if all(isinstance(key, str) for key in value):
            return {"dict": {key: _encode(item, tensors) for key, item in value.items()}}
        case Tensor():
            key = str(len(tensors))
            tensors[key] = value.detach().cpu().clone(memory_format=torch.contiguous_format)
            return {"tensor": key}
        case np.ndarray() if value.dtype.kind == "U":
            return {"text": value.tolist()}
        case np.ndarray():
            return {"array": _encode(torch.from_numpy(value.copy()), tensors)}
    name = type(value).__name__
    if name not in PARTS or type(value) is not _part(name)[0]:
        raise TypeError(f"a model file cannot hold a {name}")
    return {"part": name, **_encode({field: getattr(value, field) for field in _part(name)[1]}, tensors)}


def _decode(data: Any, tensors: dict[str, Tensor]) -> Any:
    """The inverse of `_encode`, but that each part is a `Part`, which a migration can still change."""
    match data:
        case list():
            return [_decode(item, tensors) for item in data]
        case {"part": name, "dict": items}:
            return Part(name, **_decode({"dict": items}, tensors))
        case {"tuple": items}:
            return tuple(_decode(items, tensors))
        case {"dict": items}:
            return {key: _decode(item, tensors) for key, item in items.items()}
        case {"tensor": key}:
            return tensors[key]
        case {"text": words}:
            return np.array(words, dtype=str)
        case {"array": {"tensor": key}}:
            return tensors[key].numpy()
    return data


def _built(value: Any, device: str) -> Any:
    match value:
        case Part():
            kind, fields = _part(value.name)
            if set(value) != set(fields):  # No default of today's code may stand in for a stored value.
                raise ValueError(f"these are not the fields of a {value.name}")
            return kind(**_built(dict(value), device))
        case dict():
            return {key: _built(item, device) for key, item in value.items()}
        case list() | tuple():
            return type(value)(_built(item, device) for item in value)
        case Tensor():
            return value.to(device)
    return value


def _checksum(description: str, tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256(description.encode())
    for key, tensor in sorted(tensors.items()):
        digest.update(f"{key} {tensor.dtype} {list(tensor.shape)}".encode())
        digest.update(tensor.flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()
