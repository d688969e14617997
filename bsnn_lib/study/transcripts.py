"""A text to transcribe, and the measure of a transcription."""

from collections.abc import Sequence

import numpy as np

# Darwin, On the Origin of Species (1859), its last paragraph.
PASSAGE = (
    "it is interesting to contemplate an entangled bank clothed with many plants of many kinds with birds singing on "
    "the bushes with various insects flitting about and with worms crawling through the damp earth and to reflect that "
    "these elaborately constructed forms so different from each other and dependent on each other in so complex a "
    "manner have all been produced by laws acting around us"
)


def edit_error(truth: Sequence, answer: Sequence) -> float:
    """The fewest symbols to insert, delete or change, in percent of the true ones."""
    steps = distances = np.arange(len(answer) + 1)
    said = np.array(list(answer), object)
    for done, symbol in enumerate(truth, 1):
        distances = np.append(done, np.minimum(distances[1:] + 1, distances[:-1] + (said != symbol)))
        distances = np.minimum.accumulate(distances - steps) + steps
    return 100 * float(distances[-1]) / len(truth)
