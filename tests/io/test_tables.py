import csv
import json
from pathlib import Path

import numpy as np
import pytest

from sgm_jax import InputError
from sgm_jax.io.listing import short_names
from sgm_jax.io.tables import read_table, summary_text, write_table


def table_of(folder, text):
    (folder / "table.csv").write_bytes(text.encode())
    return read_table(folder / "table.csv")


@pytest.mark.parametrize(
    "text",
    [
        "name,x\nMüller,-1.5\nb,2\n",
        "\ufeffName;X\r\nMüller;-1,5\r\n;\r\nb;2\r\n",
        "```csv\nname\tx\nMu\N{COMBINING DIAERESIS}ller\t-1,5\nb\t2\n```",
        "Cell,,Position\nname,side,x\nMüller,left,-1.5\nb,,2\n",
        "name,x,\nMüller,-1.5,check this\nb,2,\n",
        "x\tname\n\n\N{MINUS SIGN}1.5\t Müller \n2\tb\t\t\n",
        'Cells of May\n# made, by hand\n"name", "x"\n"Müller", "-1.5"\nb,2e0',
    ],
)
def test_a_table_as_people_save_it_reads_the_same(tmp_path, text):
    table = table_of(tmp_path, text)
    assert (table.column("name"), table.numbers("x").tolist()) == (["Müller", "b"], [-1.5, 2])


def test_another_delimiter_within_the_cells_parts_nothing(tmp_path):
    table = table_of(tmp_path, "May\nfile;group\nC:\\a.swc;KO, young\nC:\\b.swc;WT, old\n")
    assert table.column("group") == ["KO, young", "WT, old"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-32"])
@pytest.mark.parametrize("label", ["5 µM", "é", "€5", "cœur", "NA", "null", "007", "1e3", "True"])
def test_a_cell_keeps_its_text_in_any_encoding(tmp_path, encoding, label):
    (tmp_path / "table.csv").write_bytes(f"file;group\r\na;{label}\r\n".encode(encoding))
    assert read_table(tmp_path / "table.csv").column("group") == [label]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name;x\na;1.200\nb;2,5\n", "line 3: x is '2,5'"),
        ("name\tx\na\t1,200\n", "line 2: x is '1,200'"),
        ("name,x\na,1,5\nb,2\n", "line 2: 3 cells stand under 2 headings"),
        ("name,x\na,n/a\n", "line 2: x is 'n/a'"),
        ("name,y\na,1\n", "no column is named 'x'"),
        ('name,x\n"a,1\nb,2\n', "does not close"),
        ("x,X\n1,2\n", "two columns"),
    ],
)
def test_an_ambiguous_table_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        table_of(tmp_path, text).numbers("x")


@pytest.mark.parametrize("number", ["-1,204.5", "-1.204,5", "-1\xa0204,5", "-1'204.5"])
def test_marks_of_thousands_are_passed_over(tmp_path, number):
    assert table_of(tmp_path, f"name;x\na;{number}").numbers("x").tolist() == [-1204.5]


def test_a_formula_stays_text_and_reads_back(tmp_path):
    names = ["=1+1", "@a", "-b", "<b>"]
    write_table(tmp_path / "out.csv", {"name": names, "x": [-1.5, np.nan, None, 2]})
    rows = list(csv.reader((tmp_path / "out.csv").read_text().splitlines()))
    assert rows[1:] == [["'=1+1", "-1.5"], ["'@a", ""], ["'-b", ""], ["<b>", "2"]]
    assert read_table(tmp_path / "out.csv").column("name") == names


def test_a_summary_is_plain_json_with_its_format():
    summary = json.loads(summary_text({"values": np.array([1, np.nan]), "file": Path("a")}))
    assert (summary["values"], summary["file"], summary["format_version"]) == ([1, None], "a", 1)


def test_names_are_as_short_as_tells_them_apart():
    assert short_names(map(Path, ["x/a.swc", "x/b.swc"])) == ["a", "b"]
    assert short_names(map(Path, ["x/a.swc", "y/a.swc"])) == ["x/a.swc", "y/a.swc"]
