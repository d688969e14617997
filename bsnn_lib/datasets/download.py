"""Finding a data file on disk, or fetching it, and verifying it either way."""

import gzip
import hashlib
import time
import zlib
from collections.abc import Sequence
from pathlib import Path

PAUSES = (0, 2, 6)  # seconds before each round of the mirrors
BUSY = (429, 500, 502, 503, 504)  # HTTP statuses that are worth another try


class DataError(ValueError):
    """A data file is missing, damaged or not the expected one."""


def verified(path: Path, sha256: str, name: str) -> bytes:
    """The file's content. For a `.gz` name that is the decompressed content, as archives of one file may differ."""
    try:
        content = gzip.decompress(path.read_bytes()) if name.endswith(".gz") else path.read_bytes()
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"{name} is truncated or unreadable ({error})") from error
    if hashlib.sha256(content).hexdigest() != sha256:
        raise DataError(f"{name} is not the expected file: its SHA-256 differs from {sha256}")
    return content


def fetch(dataset: str, name: str, sha256: str, mirrors: Sequence[str], data_dir: str | Path | None) -> bytes:
    """The verified content of `data_dir/dataset/name`. Without a `data_dir`, download it once to `./data`."""
    path = Path(data_dir or "data") / dataset / name
    if data_dir or path.exists():
        return verified(path, sha256, str(path.absolute()))

    import pooch  # Importing it makes notebooks warn about progress bars, so only a download does.

    def download(url: str, partial: str, _: object) -> None:
        pooch.HTTPDownloader(timeout=30)(url, partial, None)
        # pooch gives the file its real name only once this returns, so a bad download is never kept.
        verified(Path(partial), sha256, name)

    failures: dict[str, Exception] = {}
    for pause in PAUSES:
        time.sleep(pause if mirrors else 0)
        busy = []
        for mirror in mirrors:
            try:
                pooch.retrieve(mirror + name, known_hash=None, fname=name, path=path.parent, downloader=download)
                return verified(path, sha256, str(path.absolute()))
            except (OSError, DataError) as error:
                failures[mirror] = error
                if getattr(getattr(error, "response", None), "status_code", None) in BUSY:
                    busy.append(mirror)
        mirrors = busy
    raise DataError(
        f"could not download {name}. Put it in DIR/{dataset}/ and pass --data-dir DIR (in a notebook, data_dir). "
        + "; ".join(f"{mirror}: {error}" for mirror, error in failures.items())
    )
