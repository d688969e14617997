"""Reading order, on boxes whose true lines are known."""

import numpy as np
import pytest

from bsnn_lib.teaching.pages.order import lines_of, turned, word_starts


def boxes_at(centres, sides):
    return np.hstack([centres - np.divide(sides, 2), centres + np.divide(sides, 2)])


def lines_found(boxes, rng, direction="ltr"):
    shuffled = rng.permutation(len(boxes))
    return [shuffled[line].tolist() for line in lines_of(turned(boxes[shuffled], direction))]


@pytest.mark.parametrize("degrees", [-17, -6, 0, 3, 12])
@pytest.mark.parametrize("filled", [0.4, 1])
def test_a_tilted_grid_in_perspective_keeps_its_rows(degrees, filled):
    rng, angle = np.random.default_rng(100), np.radians(degrees)
    for _ in range(5):
        rows, columns = (rng.random((9, 9)) < filled).nonzero()
        centres = 60.0 * np.column_stack([columns - 4, rows - 4]) + rng.normal(0, 2, (len(rows), 2))
        centres /= 1 + 0.0003 * centres[:, :1]
        centres = centres @ [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
        expected = [np.flatnonzero(rows == row).tolist() for row in np.unique(rows)]
        assert lines_found(boxes_at(centres, [22, 32]), rng) == expected


def test_marks_stay_on_their_bent_lines():
    rng = np.random.default_rng(100)
    # A letter, a tall one, a hanging one, a comma and an apostrophe: their middles' heights, and their own.
    kinds = np.array([[0, 24], [-6, 36], [6, 36], [13, 12], [-16, 12]])[
        rng.choice(5, 600, p=[0.5, 0.2, 0.2, 0.05, 0.05])
    ]
    row, column = np.divmod(np.arange(600), 60)
    centres = np.column_stack([20 * column, 52 * row + kinds[:, 0] + 12 * np.sin(column / 14)])
    boxes = boxes_at(centres, np.column_stack([kinds[:, 1].clip(max=16), kinds[:, 1]]))
    assert lines_found(boxes, rng) == np.arange(600).reshape(10, 60).tolist()


@pytest.mark.parametrize(
    ("direction", "expected"),
    [
        ("ltr", [[0, 1, 2], [3, 4, 5]]),
        ("rtl", [[2, 1, 0], [5, 4, 3]]),
        ("ttb", [[2, 5], [1, 4], [0, 3]]),
        ("ttb-ltr", [[0, 3], [1, 4], [2, 5]]),
    ],
)
def test_directions(direction, expected):
    centres = 50.0 * np.array([[0, 0], [1, 0], [2, 0], [0, 1], [1, 1], [2, 1]])
    assert lines_found(boxes_at(centres, [20, 20]), np.random.default_rng(0), direction) == expected


def test_only_a_gap_wider_than_usual_starts_a_word():
    def starts(places):
        boxes = boxes_at(np.column_stack([places, np.zeros(len(places))]), [20, 24])
        return np.flatnonzero(word_starts(boxes, lines_of(boxes))[0]).tolist()

    assert starts([0, 23, 45, 82, 105, 127, 165]) == [3, 6]
    assert starts([0, 62, 118, 181, 240]) == []
    assert starts([0]) == []
