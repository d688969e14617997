"""Running the benchmarks, and writing their tables."""

from collections.abc import Callable, Collection, Iterator
from importlib.util import find_spec

import numpy as np
import pandas as pd

from bsnn_lib.atomic import write
from bsnn_lib.study.bench.interfaces import time_interfaces
from bsnn_lib.study.bench.pages import time_pages
from bsnn_lib.study.bench.peers import time_peers
from bsnn_lib.study.bench.pretrained import time_dinov2
from bsnn_lib.study.bench.scaling import time_scaling
from bsnn_lib.study.protocol import Study
from bsnn_lib.study.running.manifest import recorded

NEEDS = {"peers": ("learnergy", "bench"), "dinov2": ("transformers", "dinov2")}  # a module, and the extra that has it
# Where the profile has fewer than 10,000 test digits, they are repeated, each time moved by another offset.
OFFSETS = [(0, 0), (0, 1), (1, 0), (1, 1), (0, -1), (-1, 0), (-1, -1), (1, -1), (-1, 1), (0, 2)]


def run_benchmarks(study: Study, names: Collection[str], device: str = "cpu") -> Iterator[str]:
    """Write bench_NAME.csv for each of the named benchmarks as it ends, and yield it as Markdown."""
    train = study.digits.pool.draw(10, 0)
    digits = np.concatenate([np.roll(study.digits.test.X, offset, (1, 2)) for offset in OFFSETS])[:10_000]
    benchmarks: dict[str, Callable[[], Iterator[dict]]] = {
        "peers": lambda: time_peers(train, digits, device),
        "dinov2": time_dinov2,
        "interfaces": lambda: time_interfaces(train, digits),
        "pages": time_pages,
        "scaling": lambda: time_scaling(study.digits),
    }
    for name in names:
        if name not in benchmarks:
            raise ValueError(f"no benchmark {name!r}: choose from {', '.join(benchmarks)}")
        if name in NEEDS and not find_spec(NEEDS[name][0]):
            raise ValueError(f"the benchmark {name!r} needs an extra: pip install 'bsnn[{NEEDS[name][1]}]'")
    for name in names:
        with recorded(study.folder, f"bench_{name}", {}, device) as written:
            written.tables.append(f"bench_{name}")
            table = pd.DataFrame(benchmarks[name]()).round(3)
            write(study.folder / f"bench_{name}.csv", table.to_csv(index=False).encode())
        yield table.to_markdown(index=False) + "\n"
