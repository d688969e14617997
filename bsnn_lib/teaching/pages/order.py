"""Reading order: from symbols' boxes to lines and words."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

# For each direction, the matrix that turns x and y into distances along a line and from line to line.
DIRECTIONS = {
    "ltr": [[1, 0], [0, 1]],
    "rtl": [[-1, 0], [0, 1]],
    "ttb": [[0, 1], [-1, 0]],  # Columns follow one another to the left, as in Chinese.
    "ttb-ltr": [[0, 1], [1, 0]],
}
STEEPEST = 0.37  # the slope of a line that is tilted by 20 degrees
WIDEST_FAN = 0.12  # by which the slope of the first line, or the last, may differ from the middle one's


def turned(boxes: np.ndarray, direction: str) -> np.ndarray:
    """(n, 4) boxes on a page that is turned or mirrored, so that its lines run to the right and follow downwards."""
    corners = boxes.reshape(-1, 2, 2) @ np.transpose(DIRECTIONS[direction])
    return np.hstack([corners.min(1), corners.max(1)]).astype(float)


def lines_of(boxes: np.ndarray) -> list[np.ndarray]:
    """The indices of each line's boxes, in order, where lines run to the right."""
    if not len(boxes):
        return []
    sides = boxes[:, 2:] - boxes[:, :2]
    size = float(np.median(sides.max(1)))
    x, y = ((boxes[:, :2] + boxes[:, 2:]) / 2).T
    y = _levelled(x, y, size)
    reach = np.maximum(np.clip(0.5 * _leading(x, y, size), 0.6 * size, 1.3 * size), 0.4 * sides[:, 1])
    reach[sides.max(1) < 0.6 * size] *= 1.4  # Commas and quotation marks lie far from a line's middle.
    # A line's height follows its latest symbols, since paper bends and hands drift. A comma moves it little.
    members: list[list[int]] = []
    heights, weights = np.zeros((2, len(boxes)))
    for index in np.argsort(x, kind="stable"):
        away = abs(heights[: len(members)] - y[index])
        line = int(away.argmin()) if away.min(initial=np.inf) < reach[index] else len(members)
        if line == len(members):
            members.append([])
        members[line].append(index)
        weight = min(sides[index].max() / size, 1) ** 3
        weights[line] = 0.8 * weights[line] + weight
        heights[line] += (y[index] - heights[line]) * weight / weights[line]
    # A line that starts with a low mark and a tall letter may have been started twice.
    lines: list[list[int]] = []
    for line_members in sorted(members, key=lambda some: np.median(y[some])):
        if lines and np.median(y[line_members]) - np.median(y[lines[-1]]) < reach[line_members].min():
            lines[-1] += line_members
        else:
            lines.append(line_members)
    return [np.array(sorted(some, key=lambda index: x[index])) for some in lines]


def _levelled(x: np.ndarray, y: np.ndarray, size: float) -> np.ndarray:
    """The heights with the tilt taken out, and the fanning of lines that are photographed from one side."""
    x, y = x - x.mean(), y - y.mean()
    slopes = np.linspace(-STEEPEST, STEEPEST, 2 * int(np.clip(2 * abs(x).max() / size, 4, 100)) + 1)[:, None]
    depths = y - slopes * x
    best, levelled = 0.0, y
    for fan in np.linspace(-WIDEST_FAN, WIDEST_FAN, 9):
        heights = depths * (1 + fan * x / (abs(depths).max(1, keepdims=True) + size))
        bins = ((heights - heights.min(1, keepdims=True)) * 8 / size).astype(int) + 6
        length = bins.max() + 7
        counts = np.bincount((bins + length * np.arange(len(bins))[:, None]).ravel(), minlength=length * len(bins))
        sharpness = np.square(ndimage.gaussian_filter1d(counts.reshape(-1, length).astype(np.float32), 1.5)).sum(1)
        # A few symbols line up in many ways by chance, so a more slanted view has to do better.
        sharpness *= 1 - 0.3 * (abs(slopes[:, 0]) + abs(fan))
        if sharpness.max() > best:
            best, levelled = sharpness.max(), heights[sharpness.argmax()]
    return levelled


def _leading(x: np.ndarray, y: np.ndarray, size: float) -> float:
    """The usual distance between neighbouring lines."""
    points = np.column_stack([2 * x, y])
    near = KDTree(points).query(points, range(1, min(len(x), 24) + 1))[1]
    apart = abs(y[near] - y[:, None])
    apart = np.where(apart > np.maximum(abs(x[near] - x[:, None]), size), apart, np.inf).min(1)
    # Where only a few symbols have another above or below them, those are marks on the only line.
    return float(np.quantile(apart, 0.3, method="lower"))


def word_starts(boxes: np.ndarray, lines: list[np.ndarray]) -> list[np.ndarray]:
    """For each line, whether each symbol follows a gap that is clearly wider than the page's usual one."""
    gaps = [boxes[line[1:], 0] - np.maximum.accumulate(boxes[line[:-1], 2]) for line in lines]
    if not any(map(len, gaps)):
        return [np.zeros(len(line), bool) for line in lines]
    usual, size = np.quantile(np.concatenate(gaps), 0.4), np.median((boxes[:, 2:] - boxes[:, :2]).max(1))
    return [np.append(False, some > 0.25 * size + 1.6 * max(usual, 0)) for some in gaps]
