"""BSNNPlus against a pretrained network, from the files to the answers."""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from bsnn_lib import BSNNPlus, read_images
from bsnn_lib.datasets.symbols import typeset

LETTERS = "abcdefghijkmnorstuvwxyz"
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # of ImageNet's colours, as DINOv2 expects


@torch.no_grad()
def class_tokens(network: torch.nn.Module, files: list[Path]) -> np.ndarray:
    # Each picture is resized whole: the model's own preprocessing would crop the symbol's edges.
    pictures = np.array([Image.open(file).convert("RGB").resize((224, 224)) for file in files])
    pixels = (torch.from_numpy(pictures).div(255) - torch.tensor(MEAN)) / torch.tensor(DEVIATION)
    return torch.cat([network(batch).pooler_output for batch in pixels.permute(0, 3, 1, 2).split(16)]).numpy()


def time_dinov2(tested: int = 10) -> Iterator[dict[str, str | float]]:
    """Both learn five files of each typeset letter, and classify `tested` more."""
    from transformers import AutoModel

    tokens = FunctionTransformer(partial(class_tokens, AutoModel.from_pretrained("facebook/dinov2-small")))
    models = {
        "BSNNPlus": make_pipeline(FunctionTransformer(lambda files: read_images(files).X), BSNNPlus(random_state=0)),
        "DINOv2-small, logistic regression": make_pipeline(tokens, StandardScaler(), LogisticRegression(max_iter=1000)),
    }
    (images, labels), split = typeset(LETTERS, 5 + tested, seed=0), 5 * len(LETTERS)
    with TemporaryDirectory() as scratch:
        files = [Path(scratch, f"{number}.png") for number in range(len(images))]
        for file, ink in zip(files, images, strict=True):
            Image.fromarray(np.uint8(255 * (1 - ink))).save(file)
        for name, model in models.items():
            model.fit(files[:split], labels[:split])
            start = time.perf_counter()
            error = 100 * (1 - model.score(files[split:], labels[split:]))
            yield {"model": name, "error": error, "files a second": len(files[split:]) / (time.perf_counter() - start)}
