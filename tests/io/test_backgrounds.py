"""Which pixels are vessel: in label images, tight crops and saved figures."""

import numpy as np
import pytest
import tifffile
from matplotlib.figure import Figure
from PIL import Image
from small_graphs import fork_arms, tube

import sgm_jax as sgm
from sgm_jax.io.images import read_mask

FORK = np.any(fork_arms(), axis=0)
BARS = np.array([tube((70, 120), (10, row), (110, row), 2.5) for row in (15, 35, 55)])


def vessels(folder, pixels, name="mask.tif", **options):
    if name.endswith(".tif"):
        tifffile.imwrite(folder / name, pixels, **options)
    else:
        Image.fromarray(pixels).save(folder / name, **options)
    return read_mask(folder / name, None, None).colours > 0


@pytest.mark.parametrize(
    ("labels", "kind"),
    [
        ((4, 17, 485), "uint16"),
        ((1, 2, 255), "uint8"),
        ((1, 1, 65535), "uint16"),
        ((-1, 3, 70_000), "int32"),
        ((1, 5, 2**60), "uint64"),
        ((0.01, 1, 900), "float32"),
    ],
)
@pytest.mark.parametrize("shapes", [BARS, fork_arms()], ids=["apart", "touching"])
def test_every_label_is_vessel(tmp_path, labels, kind, shapes):
    pixels = np.select(list(shapes), list(np.array(labels, kind)))
    np.testing.assert_array_equal(vessels(tmp_path, pixels), np.any(shapes, axis=0))


def test_hundreds_of_thin_labels_in_a_stack_are_all_vessel(tmp_path):
    pixels = np.zeros((40, 30, 30), np.uint16)
    pixels[2:-2, 1::2, 1::2] = np.arange(1, 226).reshape(15, 15) ** 2
    np.testing.assert_array_equal(vessels(tmp_path, pixels), pixels > 0)


@pytest.mark.parametrize("side", [1, 3, 10])
@pytest.mark.parametrize("one_high", [False, True])
def test_short_stretches_with_labels_of_their_own_are_all_vessel(tmp_path, side, one_high):
    rows, columns = np.indices(FORK.shape) // side
    labels = np.random.default_rng(0).integers(1, 999, FORK.shape, np.uint16)[rows, columns]
    labels[50, 55] = 60_000 if one_high else labels[50, 55]
    np.testing.assert_array_equal(vessels(tmp_path, labels * FORK), FORK)


def test_the_traces_of_a_soft_brush_are_no_labels(tmp_path):
    pixels = np.uint8(255) * FORK
    pixels[2:5, 2:8] = np.geomspace(1, 70, 18).reshape(3, 6)
    np.testing.assert_array_equal(vessels(tmp_path, pixels), FORK)


def test_a_low_label_round_a_high_one_is_vessel(tmp_path):
    vessel, clot = (tube((60, 200), (20, 30), (end, 30), r) for end, r in [(180, 6), (50, 3)])
    np.testing.assert_array_equal(vessels(tmp_path, np.uint8(vessel + 254 * clot)), vessel)


@pytest.mark.parametrize("quality", [50, 75, 95])
def test_the_ripples_of_jpeg_along_straight_vessels_are_no_labels(tmp_path, quality):
    bars = BARS.any(axis=0)
    found = vessels(tmp_path, np.uint8(255) * bars, "a.jpg", quality=quality)
    np.testing.assert_array_equal(found, bars)


@pytest.mark.parametrize("faint", ["speckle", "field of view"])
def test_a_faint_ground_is_no_label(tmp_path, faint):
    speckle = np.random.default_rng(0).random(FORK.shape) < 0.2
    ground = speckle if faint == "speckle" else tube(FORK.shape, (60, 50), (60, 50), 60)
    pixels = np.where(FORK, 253, 3 * ground).astype(np.uint8)
    np.testing.assert_array_equal(vessels(tmp_path, pixels), FORK)


GAPS = [tube((60, 80), (x, y), (x, y), 5) for x in range(10, 80, 20) for y in range(10, 60, 20)]
CROPS = {
    "along a stack": tube((13, 13, 61), (-9, 6, 6), (70, 6, 6), 6.4),
    "through a stack": tube((61, 13, 13), (6, 6, -9), (6, 6, 70), 6.4),
    "round ends": tube((21, 121), (10, 10), (110, 10), 10),
    "a band": tube((15, 100), (0, 7), (99, 7), 6),
    "a diagonal": tube((60, 60), (0, 0), (59, 59), 18),
    "a thick fork": np.any(
        [tube((50, 60), (25, 25), tip, 11) for tip in [(0, 25), (55, 5), (55, 45)]], axis=0
    ),
    "a plexus": ~np.any(GAPS, axis=0),
}


@pytest.mark.parametrize("crop", CROPS)
@pytest.mark.parametrize("values", [(0, 255), (0, 1), (3, 253)])
def test_a_mask_that_is_mostly_vessel_is_not_inverted(tmp_path, crop, values):
    inside = CROPS[crop]
    assert inside.mean() > 0.5
    np.testing.assert_array_equal(vessels(tmp_path, np.uint8(values)[1 * inside]), inside)


def test_a_cropped_label_image_keeps_its_labels(tmp_path):
    inside = CROPS["round ends"]
    labels = np.where(np.arange(121) < 90, 2, 300).astype(np.uint16)
    np.testing.assert_array_equal(vessels(tmp_path, inside * labels), inside)


DRAWN = {
    "a fork": FORK,
    "bars": BARS.any(axis=0),
    "a stub": tube((60, 80), (25, 30), (55, 30), 6),
    "a thick bar": tube((60, 200), (30, 30), (170, 30), 12),
    "right across": tube((60, 100), (0, 30), (99, 30), 4),
    "a square ring": np.pad(np.pad(np.zeros((40, 40), bool), 4, constant_values=True), 6),
    "a thick ring": np.pad(np.pad(np.zeros((30, 30), bool), 10, constant_values=True), 5),
    "tightly framed": tube((25, 125), (12, 12), (112, 12), 10),
    "a dense lattice": np.pad((np.indices((63, 63)) % 15 < 3).any(axis=0), 9),
    "in a stack": tube((12, 30, 40), (5, 5, 3), (35, 25, 9), 2.5),
}


@pytest.mark.parametrize("shape", DRAWN)
@pytest.mark.parametrize("dark", [False, True])
def test_plain_shapes_are_read_on_black_and_on_white(tmp_path, shape, dark):
    inside = DRAWN[shape]
    np.testing.assert_array_equal(vessels(tmp_path, np.uint8(255) * (inside ^ dark)), inside)


def test_a_vessel_along_the_edge_is_no_margin(tmp_path):
    tee = np.zeros((80, 100), bool)
    tee[:5], tee[:, 48:53] = True, True
    np.testing.assert_array_equal(vessels(tmp_path, tee), tee)


@pytest.mark.parametrize("widths", [1, 12, 70, ((0, 0), (30, 30)), ((0, 15), (0, 15))], ids=str)
@pytest.mark.parametrize("margin", [255, 128])
def test_a_margin_is_no_vessel(tmp_path, widths, margin):
    cut = FORK[:, 20:]  # so that a vessel runs into the margin
    pixels = np.pad(np.uint8(255) * cut, widths, constant_values=margin)
    np.testing.assert_array_equal(vessels(tmp_path, pixels, "figure.png"), np.pad(cut, widths))


def test_a_line_along_one_side_of_a_screenshot_is_no_vessel(tmp_path):
    widths = (0, 0), (2, 0)
    pixels = np.pad(np.uint8(255) * FORK, widths, constant_values=255)
    np.testing.assert_array_equal(vessels(tmp_path, pixels), np.pad(FORK, widths))


def test_the_outer_bars_of_a_tight_crop_are_no_margin(tmp_path):
    bars = np.indices((43, 100))[0] % 20 < 3
    np.testing.assert_array_equal(vessels(tmp_path, bars), bars)


@pytest.mark.parametrize("width", [10, 100])
def test_a_black_margin_round_a_white_page_is_no_vessel(tmp_path, width):
    pixels = np.pad(np.uint8(255) * ~FORK, width)
    np.testing.assert_array_equal(vessels(tmp_path, pixels), np.pad(FORK, width))


@pytest.mark.parametrize(
    ("colours", "name", "transparent"),
    [
        ("gray", "a.png", False),
        ("viridis", "a.png", False),
        ("viridis", "a.png", True),
        ("gray", "a.jpg", False),
        ("Greys", "a.png", False),
        ("Greys", "a.png", True),
    ],
)
def test_a_saved_figure_gives_the_graph_of_its_mask(tmp_path, colours, name, transparent):
    figure = Figure((4, 3), dpi=200)
    axes = figure.add_subplot(title="A mask")
    figure.colorbar(axes.imshow(FORK, cmap=colours))
    figure.savefig(tmp_path / name, transparent=transparent)
    graph = sgm.load_graph(tmp_path / name)
    scale = axes.get_window_extent().width / FORK.shape[1]
    assert sorted(graph.lengths / scale) == pytest.approx([45, 57, 58.3], rel=0.1)
