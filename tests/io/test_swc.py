import numpy as np
import pytest
from small_graphs import CELL, load_text, outline, swc_text

import sgm_jax as sgm
from sgm_jax.graphs.editing import length_by_type
from sgm_jax.statistics.descriptors import describe


def renumbered(new):
    return [(new(row[0]), *row[1:6], -1 if row[6] < 0 else new(row[6])) for row in CELL]


def test_a_cell_keeps_its_ids_lengths_radii_and_types(tmp_path):
    graph = load_text(tmp_path, swc_text())
    facts = zip(graph.lengths, graph.radii, graph.types, strict=True)
    assert dict(zip(graph.branch_names, facts, strict=True)) == {
        "1 to 3": (5, 1, 3),
        "3 to 4": (5, 0.5, 3),
        "3 to 5": (13, 0.5, 4),
        "1 to 7": (10, 0.25, 2),
    }
    assert graph.node_names[graph.soma] == "1"
    np.testing.assert_array_equal(graph.curves[:, [0, -1]], graph.nodes[graph.edges])
    bent = graph.curves[graph.branch_names.index("1 to 7")]
    np.testing.assert_allclose(bent[8], [1, -4, 0])


SAVED_AS = {
    "children first": swc_text(CELL[::-1]),
    "ids from 0": swc_text(renumbered(lambda id: id - 1)),
    "ids with gaps, falling": swc_text(renumbered(lambda id: 100 - 7 * id)),
    "ids as floats": swc_text(renumbered(lambda id: f"{id:.7e}")),
    "huge ids": swc_text(renumbered(lambda id: id + 2**40)),
    "ids of 18 digits": swc_text(renumbered(lambda id: id + 720575940600000000)),
    "its own parent": swc_text().replace("-1\n", "1\n"),
    "UTF-16": swc_text(end="\r\n").encode("utf-16"),
    "0 for no parent": swc_text().replace("-1\n", "0\n"),
    "tabs": swc_text(separator="\t"),
    "commas": swc_text(separator=","),
    "commas and spaces": swc_text(separator=", "),
    "semicolons": swc_text(separator=";"),
    "decimal commas": swc_text().replace(".", ","),
    "semicolons and decimal commas": swc_text(separator=";").replace(".", ","),
    "a title": "Cell 12 of May;;\n" + swc_text(separator=";"),
    "quotes": swc_text([[f'"{cell}"' for cell in row] for row in CELL], ","),
    "CRLF": swc_text(end="\r\n"),
    "CR": swc_text(end="\r"),
    "BOM": "\ufeff" + swc_text(),
    "trailing comments": swc_text(end=" # a, b; c\n"),
    "extra columns": swc_text(end=" 7 tip\n"),
    "blank lines": "\n" + swc_text(end="  \n \n"),
    "Latin-1 comment": "# Müller, 2 µm\n".encode("latin-1") + swc_text().encode(),
    "no radii": swc_text([(*row[:5], "NA", row[6]) for row in CELL]),
    "headings": "n,type,x,y,z,radius,parent\n" + swc_text(separator=","),
    "headings reversed": "Parent R Z Y X Type Id\n" + swc_text([row[::-1] for row in CELL]),
    "pandas": ",node_id,label,x,y,z,radius,parent_id\n" + swc_text([(9, *r) for r in CELL], ","),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_people_save_it_gives_the_same_graph(tmp_path, form):
    assert outline(load_text(tmp_path, SAVED_AS[form])) == outline(load_text(tmp_path, swc_text()))


def test_long_ids_keep_every_digit(tmp_path):
    graph = load_text(tmp_path, SAVED_AS["ids of 18 digits"])
    assert graph.node_names == [f"72057594060000000{id}" for id in (1, 3, 4, 5, 7)]


def test_a_quoted_comma_shifts_no_column(tmp_path):
    graph = load_text(tmp_path, '1,3,0,0,0,1,-1\n2,3,"1,200.5",0,0,1,1\n')
    assert graph.lengths.tolist() == [1200.5]


def test_a_space_between_thousands_shifts_no_column(tmp_path):
    text = "1\t3\t0\t0\t0\t1\t-1\n2\t3\t1\xa0200,5\t0\t0\t1\t1\n"
    assert load_text(tmp_path, text).lengths.tolist() == [1200.5]


def test_an_eswc_file_and_a_missing_type_load(tmp_path):
    rows = [(row[0], "NA" if row[1] == 2 else row[1], *row[2:], 0, 1, 0.5) for row in CELL]
    graph = load_text(tmp_path, swc_text(rows), "cell.eswc")
    assert length_by_type(graph) == {0: 10, 3: 10, 4: 13}


def test_an_offset_is_added_once(tmp_path):
    graph = load_text(tmp_path, "# OFFSET 76290.25 -42379.5 2.5e3\n" + swc_text())
    sgm.save_graph(graph, tmp_path / "again.swc")
    for each in (graph, sgm.load_graph(tmp_path / "again.swc")):
        assert each.nodes[each.soma].tolist() == [76290.25, -42379.5, 2500]


SOMAS = {
    "three samples": [*CELL, (8, 1, 2, 0, 0, 2, 1), (9, 1, -2, 0, 0, 2, 1)],
    "a chain": [(1, 1, 0, 0, 0, 2, 8), *CELL[1:], (8, 1, 2, 0, 0, 2, -1), (9, 1, -2, 0, 0, 2, 1)],
    "branching": [
        *CELL,
        *[(8, 1, 2, 0, 0, 2, 1), (9, 1, -2, 0, 0, 2, 1)],
        *[(10, 1, 0, 0, 1, 2, 8), (11, 1, 0, 0, -1, 2, 8)],
    ],
    "mid-file": [*CELL[1:4], CELL[0], *CELL[4:]],
    "not the root": [(1, 1, 0, 0, 0, 2, 6), *CELL[1:5], (*CELL[5][:6], 7), (*CELL[6][:6], -1)],
}


@pytest.mark.parametrize("form", SOMAS)
def test_any_soma_is_one_node(tmp_path, form):
    graph = load_text(tmp_path, swc_text(SOMAS[form]))
    assert outline(graph) == outline(load_text(tmp_path, swc_text()))


def test_length_inside_the_soma_is_reported_apart(tmp_path):
    report = describe(load_text(tmp_path, swc_text(SOMAS["three samples"])))
    assert (report["length"], report["removed"]) == (33, {"length_inside_soma": 4})


@pytest.mark.parametrize("kind", [0, 1])
def test_a_tree_of_one_type_has_no_soma(tmp_path, kind):
    rows = [(row[0], kind, *row[2:5], 0.5, row[6]) for row in CELL]
    graph = load_text(tmp_path, swc_text(rows))
    assert (graph.soma, graph.lengths.sum()) == (None, 33)


def test_every_piece_is_kept_and_counted(tmp_path):
    pieces = [(8, 3, 20, 0, 0, 1, -1), (9, 3, 22, 0, 0, 1, 8), (10, 3, 30, 0, 0, 1, -1)]
    report = describe(load_text(tmp_path, swc_text(CELL + pieces)))
    assert (report["components"], report["nodes"], report["length"]) == (3, 8, 35)


def test_segments_of_no_length_give_no_nan(tmp_path):
    graph = load_text(tmp_path, swc_text([*CELL, (8, 3, 0, 5, 0, 1, 3), (9, 2, 6, -4, 0, 1, 7)]))
    assert sorted(graph.lengths) == [0, 5, 5, 10, 13]
    assert np.isfinite(graph.curves).all() and np.isfinite(graph.radii).all()


def test_a_long_chain_listed_backwards_loads_and_is_written(tmp_path):
    count = 100_000
    rows = [(id, 3, id, 0, 0, 1, id + 1 if id < count else -1) for id in range(1, count + 1)]
    graph = load_text(tmp_path, swc_text(rows))
    assert graph.lengths.tolist() == [count - 1]
    sgm.save_graph(graph, tmp_path / "again.swc")
    assert (tmp_path / "again.swc").read_text().splitlines()[1].startswith(f"{count} 3")


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("8 3 0 0 0 1 99", "line 9: parent 99 of sample 8 is missing"),
        ("4 3 0 0 0 1 1", "line 9: id 4 is repeated from line 5"),
        ("8 3 0 0 0 1 9\n9 3 1 0 0 1 10\n10 3 2 0 0 1 8", "line 9: .* cycle"),
        ("8 3 0 NaN 0 1 1", "line 9: y is 'NaN'"),
        ("8 3 0 0 1e999 1 1", "line 9: z is '1e999'"),
        ("8 3 0,5 0 0 1 1", "line 9: x is '0,5'.* point"),
        ("8.5 3 0 0 0 1 1", "line 9: id is 8.5"),
        ("8 3 0 0", "line 9: only 4 of the 7 columns"),
    ],
)
def test_a_fault_is_named_with_its_file_and_line(tmp_path, row, cause):
    with pytest.raises(sgm.InputError, match=f"cell.swc: {cause}"):
        load_text(tmp_path, f"# A cell\n{swc_text()}{row}\n")


@pytest.mark.parametrize(
    ("content", "cause"), [(b"", "no samples"), (b"1 1 0\0 0 0 1 -1", "not plain text")]
)
def test_a_file_without_plain_rows_is_refused(tmp_path, content, cause):
    with pytest.raises(sgm.InputError, match=cause):
        load_text(tmp_path, content)


@pytest.mark.parametrize(
    ("only", "length"), [("dendrite", 23), ("Axons", 10), ("basal", 10), ("2,3", 20), ([3, 4], 23)]
)
def test_only_keeps_some_types_and_the_soma(tmp_path, only, length):
    report = describe(load_text(tmp_path, swc_text(), only=only))
    assert (report["length"], report["soma"]) == (length, "1")
    assert report["removed"] == {"length_of_other_types": 33 - length}


@pytest.mark.parametrize(("only", "cause"), [("twig", "not a branch type"), ("7", "1, 2, 3, 4")])
def test_only_refuses_types_that_are_not_there(tmp_path, only, cause):
    with pytest.raises(sgm.InputError, match=cause):
        load_text(tmp_path, swc_text(), only=only)


def test_other_programs_files_read_as_listed(real_data):
    folder = real_data / "swc_format"
    for line in (folder / "EXPECTED.tsv").read_text().splitlines()[1:]:
        name, reading, samples, roots, *_ = line.split("\t")
        if reading == "error":
            with pytest.raises(sgm.InputError, match=rf"{name}: line \d+: "):
                sgm.load_graph(folder / name)
        else:
            report = describe(sgm.load_graph(folder / name))
            assert (report["samples"], report["components"]) == (int(samples), int(roots)), name
