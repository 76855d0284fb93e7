from pathlib import Path

import pytest

from sgm_jax import InputError
from sgm_jax.io.specimens import read_labels

FILES = [Path("cells") / name for name in ("a.1.swc", "B.swc", "e\u0301.swc")]


def labels(tmp_path, text, files=FILES):
    (tmp_path / "labels.csv").write_text(text, encoding="utf-8")
    return read_labels(tmp_path / "labels.csv", files, ["group"])[0]


@pytest.mark.parametrize(
    "text",
    [
        "file,group\na.1.swc,wt\nB.swc,ko\né.swc,wt\n",
        "\ufeffFile;Group\r\n\r\nA.1;wt\r\n;\r\nb;ko\r\nÉ; wt. \r\n",
        "Cells\nrow\tgroup\tname\n1\twt\té\n2\tko\tC:\\data\\b.SWC\n3\twt\tcells/a.1\n4\t\tgone\n",
        "file,group\nother/B.swc,wt\ncells/B.swc,ko\na.1,wt\né,wt\né,wt\n",
    ],
)
def test_a_table_as_people_save_it_gives_the_same_groups(tmp_path, text):
    assert labels(tmp_path, text) == ["wt", "ko", "wt"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("file,group\na.1,wt\né,wt\n", "no row gives a label for B.swc"),
        ("file,group\na.1,wt\nB,NA\né,wt\n", "blank or NA for B.swc"),
        (
            "file,group\na.1,wt\nB,ko\né,wt\nb.swc,ko\nB,wt\n",
            "lines 3, 6 disagree on the group of B",
        ),
        ("file,kind\na.1,wt\n", "no column is named 'group'"),
        ("file,group\nx,wt\n", "no column names any"),
        ("file,twin,group\na.1,B,wt\nB,é,ko\né,a.1,wt\n", "could each name the files"),
    ],
)
def test_a_doubtful_table_is_refused_with_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        labels(tmp_path, text)


def test_files_of_one_name_are_told_apart_by_folder_but_not_guessed(tmp_path):
    files = [Path("wt/cell.swc"), Path("ko/cell.swc")]
    assert labels(tmp_path, "file,group\nko/cell,ko\nwt/cell,wt\n", files) == ["wt", "ko"]
    with pytest.raises(InputError, match="line 2 could be wt/cell.swc or ko/cell.swc"):
        labels(tmp_path, "file,group\ncell,wt\n", files)
