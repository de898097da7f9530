import os
import pickle

import numpy as np
import pytest

from rl_robot.config.errors import UserError
from rl_robot.data.formats.keypoints import COLUMNS, read_csv
from rl_robot.data.formats.plain_pickle import read_pickle

VALUES = np.c_[np.arange(3) / 50, np.random.default_rng(0).uniform(-1, 1, (3, 12)).round(3)]
TABLE = [COLUMNS, *VALUES.astype(str).tolist()]


def text(table=TABLE, mark=",", end="\n", cell=str):
    return "".join(mark.join(map(cell, row)) + end for row in table)


def read(tmp_path, content):
    path = tmp_path / "keypoints.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    time_s, points = read_csv(path)
    return np.c_[time_s, points.reshape(len(time_s), -1)]


@pytest.mark.parametrize(
    "content",
    [
        text(end="\r\n").encode("utf-8-sig"),
        text(mark="\t").encode("utf-16"),
        "sep=;\n" + text(mark=";", cell=lambda cell: cell.replace(".", ",")) + ";;;\n\n",
        text(cell=lambda cell: f'"{cell.replace(".", ",")}"'),
        text([["note", *row[::-1]] for row in TABLE]),
        "My hand\n\n" + text([[name.title().replace("_", " ") for name in COLUMNS], *TABLE[:0:-1]]),
    ],
)
def test_a_spreadsheets_csv_gives_the_same_keypoints(tmp_path, content):
    np.testing.assert_array_equal(read(tmp_path, content), VALUES)


def test_blank_cells_and_zeros_are_missing_points(tmp_path):
    table = [row[:10] for row in TABLE]
    table[1][2], table[2][4:7] = "", ["0"] * 3
    missing = np.isnan(read(tmp_path, text(table))[:, 1:].reshape(3, 4, 3)).all(axis=2)
    assert missing.tolist() == [[1, 0, 0, 1], [0, 1, 0, 1], [0, 0, 0, 1]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (text().replace("thumb_y", "thumb"), "no columns named thumb_y"),
        (text().replace("middle_x", "time_s"), "2 columns named time_s"),
        (text(TABLE[1:]), "no header row"),
        (text(TABLE[:1]), "no rows"),
        (text(cell=lambda cell: cell.replace(".", ",")), "line 2: it has more cells"),
        (text() + "1700000000125,1\n", "line 5: time_s is 1700000000125; give it in seconds"),
        (text() + "Total,1\n", "line 5: time_s is 'Total'"),
    ],
)
def test_a_csv_that_cannot_be_read_names_the_cause(tmp_path, content, cause):
    with pytest.raises(UserError, match=cause):
        read(tmp_path, content)


@pytest.mark.parametrize("protocol", [3, 4, 5])
def test_a_pickle_gives_its_numbers(tmp_path, protocol):
    grid = np.arange(6.0).reshape(2, 3)
    values = [grid, grid.T, grid.astype(">f4"), [np.float64(1.5), 2.0], [(0, np.int64(7))]]
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(values, protocol))
    for found, value in zip(read_pickle(tmp_path / "a.pkl"), values, strict=True):
        np.testing.assert_array_equal(np.array(found, float), value)


def test_a_pickle_runs_no_code_and_makes_no_objects(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    for value, cause in ((MakesFolder(), "would run"), (np.array([None]), "array of type O")):
        (tmp_path / "a.pkl").write_bytes(pickle.dumps(value))
        with pytest.raises(UserError, match=cause):
            read_pickle(tmp_path / "a.pkl")
    assert not (tmp_path / "ran").exists()
