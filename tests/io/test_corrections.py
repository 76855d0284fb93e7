import pytest

import sgm_jax as sgm


def read(folder, text):
    (folder / "pairs.csv").write_text(text, encoding="utf-8")
    return sgm.read_corrections(folder / "pairs.csv")


@pytest.mark.parametrize(
    "text",
    [
        "a_node,b_node,action\n1,2,pin\n3,,\n4,5,forbid\n",
        "\ufeffAction;A node;B node\r\n;1;2\r\n\r\nPin;3;\r\nFORBID;4;5\r\n",
        "a_node,b_node,confidence,action\n1.0,2.0,0.5,NA\n3.0,NA,1,pin\n4.0,5.0,,forbid\n",
        "```\na_node,b_node,action\n1e0,2.00e+00,\n3,,\n4,5,forbid\n```",
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    assert read(tmp_path, text) == ([("1", "2"), ("3", None)], [("4", "5")])


@pytest.mark.parametrize("row", ['"1,200",3.000', "1.200;3,000", "1 200\t3"])
def test_ids_that_a_spreadsheet_wrote_as_amounts(tmp_path, row):
    delimiter = next(each for each in ";\t," if each in row)
    assert read(tmp_path, f"a_node{delimiter}b_node\n{row}\n") == ([("1200", "3")], [])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a_node,b_node,action\n1,2,keep\n", "line 2: action is 'keep'"),
        ("a_node,b_node,action\n1,,forbid\n", "line 2: a forbidden pair"),
        ("1,2\n3,4\n", "no column is named 'a_node'"),
    ],
)
def test_faults_are_named(tmp_path, text, cause):
    with pytest.raises(sgm.InputError, match=cause):
        read(tmp_path, text)
