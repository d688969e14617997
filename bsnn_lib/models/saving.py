"""Model files: one safetensors file, whose header describes the model in JSON and points to the tensors.

Loading runs nothing from the file. It can only build the classes named here.
"""

import hashlib
import json
from dataclasses import fields
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from bsnn_lib.atomic import write
from bsnn_lib.models.base import ImageClassifier

FORMAT = 1
# Each class with its module, which is imported only when a file needs it.
MODELS = {
    "BSNN": "models.bsnn.model",
    "BSNNPlus": "models.plus.model",
    "HMAX": "models.hmax",
    "Neocognitron": "models.neocognitron.model",
}
PARTS = {
    "CDBN": "models.bsnn.episodic",
    "CRBM": "models.bsnn.crbm",
    "Classic": "models.neocognitron.model",
    "Combinations": "models.hmax",
    "Imprints": "models.hmax",
    "Modern": "models.neocognitron.model",
    "Planes": "models.neocognitron.cells",
    "Readout": "models.plus.readout",
    "Semantics": "models.bsnn.semantic",
    "Softmax": "models.softmax",
    "Taught": "models.neocognitron.model",
}


def save(model: ImageClassifier, path: str | Path) -> None:
    """Write a fitted model. A file that is already at `path` is replaced only once the new one is whole."""
    check_is_fitted(model)
    tensors: dict[str, Tensor] = {}
    parameters = model.get_params()
    del parameters["device"]
    if isinstance(parameters["random_state"], np.random.RandomState):  # It is the caller's, not the model's.
        parameters["random_state"] = None
    description = {
        "class": _name(model, MODELS),
        "parameters": _encode(parameters, tensors),
        "fitted": _encode({name: value for name, value in vars(model).items() if name.endswith("_")}, tensors),
    }
    text = json.dumps(description)
    header = {"bsnn_format": str(FORMAT), "model": text, "sha256": _checksum(text, tensors)}
    write(Path(path), safetensors.torch.save(tensors, header))


def load(path: str | Path, device: str = "cpu") -> ImageClassifier:
    """The model that `save` wrote, on `device` wherever it was trained. Any other file raises a ValueError."""
    if not Path(path).is_file():
        raise FileNotFoundError(f"{path}: no such model file")
    check_device(device)
    try:
        with safe_open(path, "pt") as file:
            header = file.metadata() or {}
            if (version := int(header["bsnn_format"])) == FORMAT:
                # The copies stay valid whatever then happens to the file.
                tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
                return _model(header, tensors, device)
    except (SafetensorError, LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise ValueError(f"{path}: damaged, or not a model file") from error
    raise ValueError(f"{path}: has format {version}, but this bsnn reads format {FORMAT}: install a newer one")


def check_device(device: str) -> None:
    try:
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError, ImportError):  # Each kind of device fails in its own way.
        raise ValueError(f"device {device!r} is not available") from None


def _model(header: dict[str, str], tensors: dict[str, Tensor], device: str) -> ImageClassifier:
    if header["sha256"] != _checksum(header["model"], tensors):
        raise ValueError("the checksum does not match")
    description = json.loads(header["model"])
    model = _class(description["class"], MODELS)(**_decode(description["parameters"], tensors, device), device=device)
    fitted = _decode(description["fitted"], tensors, device)
    if "learnt_" not in fitted or not all(name.endswith("_") and name[0] != "_" for name in fitted):
        raise ValueError("these are not a model's fitted attributes")
    vars(model).update(fitted)
    return model


def _name(value: object, allowed: dict[str, str]) -> str:
    kind = type(value)
    if kind.__module__ != f"bsnn_lib.{allowed.get(kind.__name__)}":
        raise TypeError(f"a model file cannot hold a {kind.__name__}")
    return kind.__name__


def _class(name: str, allowed: dict[str, str]) -> Any:
    return getattr(import_module(f"bsnn_lib.{allowed[name]}"), name)


def _encode(value: Any, tensors: dict[str, Tensor]) -> Any:
    """`value` as JSON data. Its tensors go into `tensors`, and leave their keys behind."""
    match value:
        case np.generic():
            return value.item()
        case None | bool() | int() | float() | str():
            return value
        case list():
            return [_encode(item, tensors) for item in value]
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
    name = _name(value, PARTS)
    return {"part": name, **_encode({field.name: getattr(value, field.name) for field in fields(value)}, tensors)}


def _decode(data: Any, tensors: dict[str, Tensor], device: str) -> Any:
    match data:
        case list():
            return [_decode(item, tensors, device) for item in data]
        case {"part": name, "dict": items}:
            return _class(name, PARTS)(**_decode({"dict": items}, tensors, device))
        case {"dict": items}:
            return {key: _decode(item, tensors, device) for key, item in items.items()}
        case {"tensor": key}:
            return tensors[key].to(device)
        case {"text": words}:
            return np.array(words, dtype=str)
        case {"array": {"tensor": key}}:
            return tensors[key].numpy()
    return data


def _checksum(description: str, tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256(description.encode())
    for key, tensor in sorted(tensors.items()):
        digest.update(f"{key} {tensor.dtype} {list(tensor.shape)}".encode())
        digest.update(tensor.flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()
