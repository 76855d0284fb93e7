"""A TIFF file gives all its slices, however it was saved."""

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps
from small_graphs import fork_arms, outline, tube

import sgm_jax as sgm
from sgm_jax.io.images import read_mask

FORK = np.any(fork_arms(), axis=0)
TIPS = [(4, 12, 2), (28, 4, 17), (26, 20, 18)]
INSIDE = np.any([tube((20, 24, 32), (15, 12, 9), tip, 2.2) for tip in TIPS], axis=0)
STACK = np.uint8(255) * INSIDE
RED = STACK[..., None] * np.uint8([1, 0, 0])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "stack.tif"


def vessels(path, spacing=None):
    return read_mask(path, None, spacing).colours > 0


def saved(pixels=STACK, **options):
    return lambda path: tifffile.imwrite(path, pixels, **options)


def in_series(*starts, **options):
    def save(path):
        with tifffile.TiffWriter(path, **options) as file:
            for chunk in np.split(STACK, starts):
                file.write(chunk.squeeze())

    return save


def packed_in_turn(path):
    with tifffile.TiffWriter(path) as file:
        for z, page in enumerate(STACK):
            file.write(page, compression=["zlib", None, "lzw"][z % 3], metadata=None)


def with_a_thumbnail(path):
    with tifffile.TiffWriter(path) as file:
        file.write(STACK)
        file.write(STACK[9, ::4, ::4], subfiletype=1)


def by_pillow(pixels, compression):
    first, *rest = map(Image.fromarray, pixels)
    return lambda path: first.save(path, save_all=True, append_images=rest, compression=compression)


def palette_a_page(path):
    first, *rest = (Image.fromarray(page).quantize() for page in RED)
    first.save(path, save_all=True, append_images=rest)


PALETTE = np.zeros((3, 256), np.uint16)
PALETTE[0, 9] = 65535
PLANAR = {"photometric": "rgb", "planarconfig": "separate"}  # tifffile's guess for 3 or 4 slices
HIDDEN = np.random.default_rng(0).integers(256, size=RED.shape, dtype=np.uint8)
SAVED_AS = {
    "chunks": in_series(8, 16),
    "chunks of four": in_series(4, 8, 12, 16),
    "uneven chunks": in_series(7, 10, 11),
    "a series a slice": in_series(*range(1, 20)),
    "an OME image a slice": in_series(*range(1, 20), ome=True),
    "packed in turn": packed_in_turn,
    "a thumbnail": with_a_thumbnail,
    "ImageJ's channels": saved(imagej=True),
    "OME's channels": saved(ome=True),
    "samples": saved(photometric="minisblack", planarconfig="separate"),
    "samples last": saved(STACK.transpose(1, 2, 0), photometric=1, planarconfig="contig"),
    "one page listed": saved(imagej=True, truncate=True, metadata={"axes": "ZYX"}),
    "big-endian": saved(np.uint16(STACK), byteorder=">", truncate=True),
    "one volume": saved(volumetric=True, tile=(16, 16, 16)),
    "a last axis of one": saved(STACK[..., None]),
    "two channels": saved(
        np.stack([STACK * (np.arange(32) < 9), STACK * (np.arange(32) >= 9)]),
        metadata={"axes": "CZYX"},
    ),
    "colours": saved(RED),
    "planes of colour": saved(RED.transpose(0, 3, 1, 2), metadata={"axes": "ZSYX"}),
    "a palette a page": palette_a_page,
    "a palette": saved(np.where(INSIDE, 9, HIDDEN[..., 0] % 8), colormap=PALETTE),
    "alpha": saved(np.concatenate([HIDDEN | RED, STACK[..., None]], axis=-1)),
    **{name: saved(compression=name) for name in ("lzw", "zstd", "lzma", "png", "jpeg2000")},
    **{name: by_pillow(STACK, name) for name in ("packbits", "tiff_lzw", "jpeg")},
    **{name: by_pillow(INSIDE, name) for name in ("group3", "group4", "tiff_ccitt")},
}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # of tifffile, as it takes slices for RGB
@pytest.mark.parametrize("form", SAVED_AS)
def test_a_stack_is_read_whole(path, form, monkeypatch):
    SAVED_AS[form](path)
    np.testing.assert_array_equal(vessels(path), INSIDE)
    monkeypatch.setattr("sgm_jax.graphs.skeleton.blocks.BLOCK_VOXELS", 3 * STACK[0].size)
    np.testing.assert_array_equal(vessels(path), INSIDE)


@pytest.mark.parametrize(
    ("depth", "options"),
    [
        (2, {"imagej": True, "metadata": {"mode": "composite"}}),
        (4, {"imagej": True}),
        (3, PLANAR),
        (4, PLANAR),
        (3, PLANAR | {"metadata": None}),
    ],
)
def test_a_few_planes_marked_as_colours_are_never_flattened_unasked(path, depth, options):
    slices = STACK[8 : 8 + depth]
    tifffile.imwrite(path, slices, **options)
    with pytest.raises(sgm.InputError, match=f"{depth} planes .* three spacings"):
        sgm.load_graph(path)
    np.testing.assert_array_equal(vessels(path, [1, 1, 1]), slices > 0)
    assert vessels(path, [1, 1]).ndim == 2


@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True, "metadata": {"axes": "CYX", "mode": "composite", "ImageJ": "1.54f"}},
        PLANAR | {"metadata": None, "software": "GIMP"},
    ],
)
def test_planes_that_are_surely_colours_make_one_image(path, options):
    tifffile.imwrite(path, 255 * np.uint8(fork_arms()), **options)
    np.testing.assert_array_equal(vessels(path), FORK)


def two_sizes(path):
    tifffile.imwrite(path, STACK)
    tifffile.imwrite(path, STACK[:, 1:], append=True)


def cut_short(path):
    by_pillow(STACK, "raw")(path)
    with tifffile.TiffFile(path) as file:
        end = file.pages[12].offset
    path.write_bytes(path.read_bytes()[:end])


def more_than_described(path):
    tifffile.imwrite(path, STACK[:8], imagej=True, metadata={"axes": "ZYX"}, compression="zlib")
    tifffile.imwrite(path, STACK[8:], append="force", metadata=None, compression="zlib")


@pytest.mark.parametrize(
    ("save", "cause"),
    [
        (saved(STACK.reshape(5, 4, 24, 32), **PLANAR), "colours or further slices"),
        (two_sizes, "different sizes"),
        (cut_short, "cut short"),
        (more_than_described, "20 pages"),
        (in_series(10, ome=True), "holds 2 stacks"),
        (saved(np.stack([STACK] * 2), metadata={"axes": "TZYX"}), "axes TZYX"),
        (saved(imagej=True, metadata={"axes": "ZYX", "unit": "pixel", "zunit": "nm"}), "one unit"),
    ],
)
def test_what_is_not_one_whole_stack_gets_a_message(path, save, cause):
    save(path)
    with pytest.raises(sgm.InputError, match=cause):
        sgm.load_graph(path)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_an_image_is_read_as_a_viewer_turns_it(tmp_path, orientation):
    image = Image.fromarray(np.uint8(255) * FORK)
    image.getexif()[274] = orientation
    upright = np.asarray(ImageOps.exif_transpose(image)) > 0
    image.save(tmp_path / "a.png", exif=image.getexif())
    tifffile.imwrite(tmp_path / "a.tif", FORK, extratags=[(274, "H", 1, orientation, True)])
    for name in ("a.png", "a.tif"):
        np.testing.assert_array_equal(vessels(tmp_path / name), upright)


@pytest.mark.parametrize("micron", ["\\u00B5m", "um", "microns"])
def test_each_axis_has_its_own_unit(path, micron):
    units = {"unit": "nm", "yunit": micron, "zunit": "mm"}
    notes = {"axes": "ZYX", "spacing": 0.002, **units}
    tifffile.imwrite(path, STACK, imagej=True, resolution=(1 / 250, 2), metadata=notes)
    assert read_mask(path, None, None).spacing == pytest.approx([2000, 500, 250])


@pytest.mark.parametrize("spacing", [(1, 1, 1), (1, 1, 2.5)])
def test_blocks_give_the_very_graph_of_the_whole(path, monkeypatch, spacing):
    shape = (36, 30, 40)
    inside = np.pad(INSIDE, ((0, 16), (6, 0), (8, 0))) | tube(shape, (12, 12, 24), (14, 12, 26), 9)
    inside &= ~tube(shape, (12, 8, 21), (12, 8, 28), 1)  # a cavity through several blocks
    inside &= ~tube(shape, (17, 15, 22), (17, 15, 40), 1)  # and a pit, which is none
    tifffile.imwrite(path, inside * np.arange(1, 41, dtype=np.uint16).clip(9, 10) ** 3)
    whole = sgm.load_graph(path, spacing=spacing)
    monkeypatch.setattr("sgm_jax.graphs.skeleton.blocks.BLOCK_VOXELS", 3 * 30 * 40)
    monkeypatch.setattr("sgm_jax.graphs.skeleton.blocks.PART_CELLS", 400)
    blocked = sgm.load_graph(path, spacing=spacing)
    assert outline(blocked) == outline(whole)
    np.testing.assert_array_equal(blocked.tracing.radii, whole.tracing.radii)
    assert blocked.tracing.cleanup == whole.tracing.cleanup
    assert whole.tracing.cleanup["holes_filled"] == 1
