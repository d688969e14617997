"""What a cached result depends on: the library's source, the libraries that it uses, and a job's own arguments."""

import hashlib
import pickle
import platform
import sys
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import joblib
import numpy as np
import torch

LIBRARIES = {  # by the name that they are imported under
    "kymatio": "kymatio",
    "mlxtend": "mlxtend",
    "numpy": "numpy",
    "pandas": "pandas",
    "PIL": "pillow",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "scipy": "scipy",
    "torch": "torch",
}
PINNED = {"bsnn_lib", *LIBRARIES, "builtins", "collections", "copyreg", "functools"}
COMPUTING = ("bsnn_lib.imaging", "bsnn_lib.datasets", "bsnn_lib.models")  # whose constants someone might patch
PACKAGE = Path(__file__).parents[2]


@cache
def library_versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in LIBRARIES.values()}


def source_hash() -> str:
    """One hash of the library's files as they are on the disk, and of the versions of all that it uses."""
    files = sorted(path for pattern in ("[!.]*.py", "*.safetensors") for path in PACKAGE.rglob(pattern))
    digest = hashlib.sha256(repr(library_versions()).encode())
    for path in files:
        digest.update(path.relative_to(PACKAGE).as_posix().encode() + path.read_bytes())
    return digest.hexdigest()[:16]


SOURCE = source_hash()  # Taken on import, so that a file edited later is not mistaken for the code that is running.


class _Hasher(pickle.Pickler):
    """Pickling visits every object, however deeply it is held, so it also finds all the code among them."""

    def __init__(self) -> None:
        self.digest, self.modules = hashlib.sha256(), set[str]()
        super().__init__(SimpleNamespace(write=self.digest.update), protocol=5)
        self.fast = True  # Equal values then hash alike, whether or not they are one object.

    def persistent_id(self, thing: Any) -> str | None:
        self.modules.add(getattr(thing, "__module__", None) or type(thing).__module__)
        # A tensor's pickle holds its address, and an array's its layout.
        array = thing.detach().cpu().numpy() if isinstance(thing, torch.Tensor) else thing
        if type(array) is np.ndarray and not array.dtype.hasobject:
            return joblib.hash((type(thing), array.shape, array.ravel()))
        return None


def key_of(thing: object) -> tuple[str | None, set[str]]:
    """A hash of `thing`, and the modules of the code in it. It has none if a change to that code could go unseen."""
    hasher = _Hasher()
    try:
        hasher.dump(thing)
    except (pickle.PicklingError, AttributeError, TypeError, ValueError, RecursionError):  # such as a lambda
        return None, set()
    if not {module.partition(".")[0] for module in hasher.modules} <= PINNED:
        return None, set()
    return hasher.digest.hexdigest(), hasher.modules


def patchable(modules: Iterable[str]) -> dict[str, object]:
    """The present constants of these modules of ours and of those that they use, and any code of a script's in them."""
    found: dict[str, object] = {}
    seen, waiting = set[str](), set(modules)
    while waiting := {module for module in waiting - seen if module.startswith(COMPUTING)}:
        seen.add(module := waiting.pop())
        names = vars(sys.modules[module])
        classes = [kind for kind in names.values() if isinstance(kind, type) and kind.__module__ == module]
        for place, members in [(module, names), *((f"{module}.{kind.__name__}", vars(kind)) for kind in classes)]:
            for name, value in members.items():
                home = value.__name__ if isinstance(value, type(sys)) else str(getattr(value, "__module__", ""))
                waiting.add(home)
                if home == "__main__" or (type(value) in (int, float, str, tuple) and not name.startswith("__")):
                    found[f"{place}.{name}"] = value
    return dict(sorted(found.items()))
