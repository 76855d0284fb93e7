"""Files that are too large are refused cheaply, and damaged ones never crash a reader."""

import contextlib
import struct
import tracemalloc
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy.io import savemat
from small_graphs import fork_arms, load_text, swc_text

import sgm_jax as sgm
from sgm_jax.graphs.building import graph_of
from sgm_jax.io.swc import parse_swc
from sgm_jax.io.tables import read_table
from sgm_jax.statistics.descriptors import describe

FORK = np.any(fork_arms(), axis=0)[::2, ::2]


def huge_file(path):
    with path.open("wb") as file:
        file.truncate(2_000_000_000)


def many_lines(path):
    path.write_text("\n" * 5_000_001)


def huge_png(path, side):
    Image.fromarray(FORK).save(path)
    data = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    path.write_bytes(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])


def huge_stack(path):
    page = zlib.compress(bytes(2000 * 2000))
    shape = {"shape": (600, 2000, 2000), "dtype": "uint8", "rowsperstrip": 2000}
    tifffile.imwrite(path, iter([page] * 600), compression="zlib", **shape)


def huge_mat(path):
    savemat(path, {})
    packed = zlib.compress(struct.pack("<II", 14, 3_000_000_000))
    path.write_bytes(path.read_bytes() + struct.pack("<II", 15, len(packed)) + packed)


TOO_LARGE = {
    "packed.mat": (huge_mat, "2,000,000,000"),
    "bytes.swc": (huge_file, "500,000,000"),
    "lines.swc": (many_lines, "5,000,000"),
    "large.png": (lambda path: huge_png(path, 10_000), "80,000,000"),
    "vast.png": (lambda path: huge_png(path, 200_000), "80,000,000"),
    "noise.png": (
        lambda path: Image.fromarray(np.tile(np.eye(3, dtype=bool), (1300, 1300))).save(path),
        "5,000,000",
    ),
    "stack.tif": (huge_stack, "2,200,000,000"),
    "nodes.npz": (
        lambda path: np.savez(path, nodes=np.zeros((200_001, 2)), edges=[], curves=[]),
        "200,000",
    ),
}


@pytest.mark.parametrize("name", TOO_LARGE)
def test_a_file_past_a_limit_is_refused_without_taking_memory(tmp_path, name):
    write, limit = TOO_LARGE[name]
    write(tmp_path / name)
    tracemalloc.start()
    try:
        with pytest.raises(sgm.InputError, match=f"{name}: .*limit of {limit}"):
            sgm.load_graph(tmp_path / name)
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()


WORDS = [b"", b" ", b"\n", b"\r", b"\t", b",", b";", b"#", b'"', b"-", b".", b"\0", b"\xff"]
WORDS += [b"0", b"1", b"3", b"7", b"-1", b"1e30", b"1e-320", b"nan", b"x y z", b"9" * 40]


def damaged(data, rng):
    for _ in range(rng.integers(1, 4)):
        at = rng.integers(len(data) + 1)
        word = WORDS[rng.integers(len(WORDS))] if rng.random() < 0.8 else rng.bytes(1)
        data = data[:at] + word + data[at + rng.choice([0, 1, len(word), 12]) :]
    return data


def assert_sound(graph):
    assert np.isfinite(graph.curves).all() and np.isfinite(graph.nodes).all()
    assert describe(graph)["length"] >= 0
    assert len(graph.branch_names) == len(graph.polylines) == len(graph.radii) == len(graph.edges)


def test_damaged_swc_gives_a_graph_or_a_message():
    rng, read = np.random.default_rng(0), 0
    for _ in range(1500):
        with contextlib.suppress(sgm.InputError):
            text = damaged(swc_text().encode(), rng).decode(errors="replace")
            assert_sound(graph_of(parse_swc(text)))
            read += 1
    assert 100 < read < 1400


def test_any_forest_keeps_its_length_and_its_pieces():
    rng = np.random.default_rng(0)
    for count in rng.integers(1, 14, 300):
        points = rng.integers(3, size=(count, 3))
        parents = np.array([rng.integers(-1, row) for row in range(count)])
        ids = np.append(rng.permutation(count) + 1, -1)
        types = rng.choice([1, 3], count)
        rows = np.column_stack([ids[:-1], types, points, np.ones(count), ids[parents]])
        graph = graph_of(parse_swc(swc_text(rng.permutation(rows))))
        assert_sound(graph)
        report = describe(graph)
        length = np.linalg.norm(points - points[parents], axis=1)[parents >= 0].sum()
        inside = report["removed"].get("length_inside_soma", 0)
        assert report["length"] + inside == pytest.approx(length)
        assert (report["components"], report["loops"]) == (np.sum(parents < 0), 0)


def test_a_damaged_table_gives_rows_or_a_message(tmp_path):
    rng, path, read = np.random.default_rng(0), tmp_path / "table.csv", 0
    for _ in range(500):
        path.write_bytes(damaged(b'name,x\none,1.5\n"t,wo",-2\n', rng))
        with contextlib.suppress(sgm.InputError):
            table = read_table(path)
            assert len(table.column("name")) == np.isfinite(table.numbers("x")).sum()
            read += 1
    assert 20 < read < 480


def test_an_npz_with_altered_arrays_gives_a_graph_or_a_message(tmp_path):
    rng, path, refused = np.random.default_rng(0), tmp_path / "cell.npz", 0
    sgm.save_graph(load_text(tmp_path, swc_text()), path)
    arrays = dict(np.load(path))
    for name, array in arrays.items():
        flat = array.ravel()
        for odd in (flat[1:], flat[::-1], np.array("text"), np.full(array.shape, 99), array[None]):
            np.savez(path, **arrays | {name: rng.permutation(odd) if odd.ndim else odd})
            try:
                assert_sound(sgm.load_graph(path))
            except sgm.InputError:
                refused += 1
    assert refused > 40


@pytest.mark.parametrize("suffix", [".png", ".gif", ".tif", ".npz", ".mat"])
def test_a_file_that_is_cut_short_gives_a_message(tmp_path, suffix):
    path = tmp_path / f"cut{suffix}"
    if suffix == ".npz":
        sgm.save_graph(load_text(tmp_path, swc_text()), path)
    elif suffix == ".mat":
        savemat(path, {"G": {"A": np.eye(9), "nodeXY": np.ones((2, 9)), "Abeta": np.ones(99)}})
    else:
        Image.fromarray(np.uint8(FORK)).save(path)
    whole = path.read_bytes()
    for share in (0, 0.05, 0.3, 0.6):
        path.write_bytes(whole[: int(share * len(whole))])
        with pytest.raises(sgm.InputError, match=rf"^[^\n]*cut{suffix}: [^\n]*$"):
            sgm.load_graph(path)
