"""BSNNPlus, our successor to the paper's model."""

from bsnn_lib.models.plus.explanation import Explanation

__all__ = ["Explanation"]
