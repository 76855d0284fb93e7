from pathlib import Path

import pytest

from sgm_jax import InputError
from sgm_jax.io.specimens import read_groups, read_labels

FILES = [Path("cells") / name for name in ("a.1.swc", "B.swc", "e\u0301.swc")]


def labels(tmp_path, text, files=FILES, case="ask", encoding="utf-8"):
    (tmp_path / "labels.csv").write_text(text, encoding=encoding)
    return read_labels(tmp_path / "labels.csv", files, ["group"], case)[0]


def groups_beside(tmp_path, heading, values, block=None):
    """The labels of four cells of `wt` and four of `ko`, from a table with one more column."""
    rows = [f"c{at},{'wt' if at < 4 else 'ko'},{value}" for at, value in enumerate(values)]
    (tmp_path / "labels.csv").write_text("\n".join([f"file,group,{heading}", *rows]))
    files = [Path(f"c{at}.swc") for at in range(8)]
    return read_groups(tmp_path / "labels.csv", files, "group", block)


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


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_null_and_accents_are_labels_in_any_encoding(tmp_path, encoding):
    text = "file,group\na.1,null\nB,âgé\né,None\n"
    assert labels(tmp_path, text, encoding=encoding) == ["null", "âgé", "None"]


def test_labels_that_differ_only_in_case_are_two_or_one_as_the_user_says(tmp_path):
    text = "file,group\na.1,Ww\nB,ww\né,Ww\n"
    with pytest.raises(InputError, match=r"'Ww' \(line 2\) and 'ww' \(line 3\).*--label-case"):
        labels(tmp_path, text)
    assert labels(tmp_path, text, case="keep") == ["Ww", "ww", "Ww"]
    assert labels(tmp_path, text, case="ignore") == ["Ww"] * 3


@pytest.mark.parametrize(
    ("heading", "values", "advice"),
    [
        ("Mouse ID", "aabcdefg", "--block 'Mouse ID',"),
        ("Tier", "aabbccdd", "--block Tier,"),
        ("image", "aaaabbbb", "--block image,"),
        ("rep", "11221122", "--block group,rep, if each group numbers its own"),
    ],
)
def test_what_looks_like_the_animal_must_be_named_or_waived(tmp_path, heading, values, advice):
    with pytest.raises(InputError, match=advice):
        groups_beside(tmp_path, heading, values)
    assert groups_beside(tmp_path, heading, values, heading).blocks == list(values)
    assert groups_beside(tmp_path, heading, values, "none").blocks is None


@pytest.mark.parametrize(
    ("heading", "values"),
    [("animal", "abcdefgh"), ("sex", "FMFMFMFM"), ("dose", "00001111"), ("age", "11234567")],
)
def test_other_columns_stop_no_comparison(tmp_path, heading, values):
    assert groups_beside(tmp_path, heading, values) == (["wt"] * 4 + ["ko"] * 4, None, [])


def test_animals_that_each_group_numbers_from_one_are_told_apart_by_two_columns(tmp_path):
    blocks = groups_beside(tmp_path, "mouse", "11221122", "group,mouse").blocks
    assert [blocks.index(block) for block in blocks] == [0, 0, 2, 2, 4, 4, 6, 6]
