"""Model files: one safetensors file, whose header describes the model in JSON and points to the tensors.

Loading runs nothing from the file. It can only build a model named here, and the `parts` that the model lists.
"""

import hashlib
import json
from dataclasses import fields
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

FORMAT = 2
MODELS = ("BSNN", "BSNNPlus", "HMAX", "Neocognitron")


def save(model: BaseEstimator, path: str | Path) -> None:
    """Write a fitted model. A file that is already at `path` is replaced only once the new one is whole."""
    check_is_fitted(model)
    kind = type(model)
    if kind.__name__ not in MODELS or kind is not getattr(bsnn_lib, kind.__name__):
        raise TypeError(f"a model file cannot hold a {kind.__name__}")
    tensors: dict[str, Tensor] = {}
    parameters = model.get_params()
    del parameters["device"]
    if isinstance(parameters["random_state"], np.random.RandomState):  # It is the caller's, not the model's.
        parameters["random_state"] = None
    fitted = {name: value for name, value in vars(model).items() if name.endswith("_")}
    description = {
        "class": kind.__name__,
        "parameters": _encode(parameters, tensors, kind.parts),
        "fitted": _encode(fitted, tensors, kind.parts),
    }
    text = json.dumps(description)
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
            if 1 <= (version := int(header["bsnn_format"])) <= FORMAT:
                # The copies stay valid whatever then happens to the file.
                tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
                if header["sha256"] != _checksum(header["model"], tensors):
                    raise ValueError("the checksum does not match")
                # A checksum shows only that the file is as it was written, not that it was written right.
                if not all(tensor.isfinite().all() for tensor in tensors.values()):
                    raise ValueError("some weights are NaN or infinite")
                _model(header["model"], version, tensors, "cpu")._try_out()
                return _model(header["model"], version, tensors, device)
    except (SafetensorError, LookupError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        raise ValueError(f"{path}: damaged, or not a model file") from error
    raise ValueError(f"{path}: has format {version}, but this bsnn reads formats up to {FORMAT}: install a newer one")


def check_device(device: str) -> None:
    try:
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError, ImportError):  # Each kind of device fails in its own way.
        raise ValueError(f"device {device!r} is not available") from None


def _model(text: str, version: int, tensors: dict[str, Tensor], device: str) -> Any:
    description = json.loads(text)
    if description["class"] not in MODELS:
        raise ValueError("this is none of our models")
    kind = getattr(bsnn_lib, description["class"])
    parts = {part.__name__: part for part in kind.parts}
    parameters, fitted = _decode([description["parameters"], description["fitted"]], tensors, parts, device)
    if version == 1:
        kind.from_format_1(parameters, fitted)
    model = kind(**parameters, device=device)
    if "learnt_" not in fitted or not all(name.endswith("_") and name[0] != "_" for name in fitted):
        raise ValueError("these are not a model's fitted attributes")
    vars(model).update(fitted)
    return model


def _encode(value: Any, tensors: dict[str, Tensor], parts: tuple[type, ...]) -> Any:
    """`value` as JSON data. Its tensors go into `tensors`, and leave their keys behind."""
    match value:
        case np.generic():
            return value.item()
        case None | bool() | int() | float() | str():
            return value
        case list():
            return [_encode(item, tensors, parts) for item in value]
        case tuple() if type(value) is tuple:
            return {"tuple": _encode(list(value), tensors, parts)}
        case dict() if all(isinstance(key, str) for key in value):
            return {"dict": {key: _encode(item, tensors, parts) for key, item in value.items()}}
        case Tensor():
            key = str(len(tensors))
            tensors[key] = value.detach().cpu().clone(memory_format=torch.contiguous_format)
            return {"tensor": key}
        case np.ndarray() if value.dtype.kind == "U":
            return {"text": value.tolist()}
        case np.ndarray():
            return {"array": _encode(torch.from_numpy(value.copy()), tensors, parts)}
    if type(value) not in parts:
        raise TypeError(f"a model file cannot hold a {type(value).__name__}")
    items = {field.name: getattr(value, field.name) for field in fields(value)}
    return {"part": type(value).__name__, **_encode(items, tensors, parts)}


def _decode(data: Any, tensors: dict[str, Tensor], parts: dict[str, type], device: str) -> Any:
    match data:
        case list():
            return [_decode(item, tensors, parts, device) for item in data]
        case {"part": name, "dict": items}:
            return parts[name](**_decode({"dict": items}, tensors, parts, device))
        case {"tuple": items}:
            return tuple(_decode(items, tensors, parts, device))
        case {"dict": items}:
            return {key: _decode(item, tensors, parts, device) for key, item in items.items()}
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
