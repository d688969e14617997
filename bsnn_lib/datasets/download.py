"""Finding a data file on disk, or fetching it, and verifying it either way."""

import gzip
import hashlib
import math
import zlib
from collections.abc import Sequence
from pathlib import Path

import requests
from tenacity import retry, retry_if_exception, stop_after_attempt, wait_exponential

from bsnn_lib.atomic import write
from bsnn_lib.progress import progress

TIMEOUT = 30  # seconds of silence
CHUNK = 2**16  # bytes
FINAL = (401, 403, 404, 410)  # HTTP statuses that another try will not change


class DataError(ValueError):
    """A data file is missing, damaged or not the expected one."""


def fetch(dataset: str, name: str, sha256: str, mirrors: Sequence[str], data_dir: str | Path | None) -> bytes:
    """The verified content of `data_dir/dataset/name`. Without a `data_dir`, download it once to `./data`."""
    path = Path(data_dir or "data").absolute() / dataset / name
    if not (data_dir or path.exists()):
        failures = []
        for mirror in mirrors:
            try:
                write(path, _download(mirror + name, sha256))
                break
            except (requests.RequestException, DataError) as error:
                failures.append(f"{mirror}: {error}")
        else:
            raise DataError(
                f"could not download {name}. Put it in DIR/{dataset}/ and pass --data-dir DIR "
                f"(in a notebook, data_dir). {'; '.join(failures)}"
            )
    try:
        return _verified(path.read_bytes(), sha256, str(path))
    except OSError as error:
        raise DataError(f"{path} cannot be read ({error.strerror})") from error


def _may_pass(error: BaseException) -> bool:
    status = getattr(getattr(error, "response", None), "status_code", None)
    return isinstance(error, requests.RequestException | DataError) and status not in FINAL


@retry(retry=retry_if_exception(_may_pass), stop=stop_after_attempt(3), wait=wait_exponential(2), reraise=True)
def _download(url: str, sha256: str) -> bytes:
    name = url.rpartition("/")[2]
    with requests.get(url, timeout=TIMEOUT, stream=True) as response:
        response.raise_for_status()
        chunks = math.ceil(int(response.headers.get("Content-Length", 0)) / CHUNK)
        stored = b"".join(progress(response.iter_content(CHUNK), f"downloading {name}", chunks))
    _verified(stored, sha256, name)
    return stored


def _verified(stored: bytes, sha256: str, name: str) -> bytes:
    """A file's content. For a `.gz` name that is the decompressed content, as archives of one file may differ."""
    try:
        content = gzip.decompress(stored) if name.endswith(".gz") else stored
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"{name} is truncated or unreadable ({error})") from error
    if hashlib.sha256(content).hexdigest() != sha256:
        raise DataError(f"{name} is not the expected file: its SHA-256 differs from {sha256}")
    return content
