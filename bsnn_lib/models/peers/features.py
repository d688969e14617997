"""The first step of a pipeline that works on images."""

from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import Tags


class ImageFeatures(FunctionTransformer):
    """A function of (n, h, w) images that learns nothing. `compare` applies it once to a test set, for all draws."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags
