"""TIFF files: which of their axes is depth, their slices on demand, and the size of a voxel."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import chain
from math import prod
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from jaxtyping import Float, Shaped
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage, TiffPageSeries

from sgm_jax.errors import MOST_BYTES, MOST_PIXELS, MOST_VOXELS, InputError, require_at_most
from sgm_jax.graphs.skeleton.background import Slices
from sgm_jax.graphs.skeleton.masks import Raster

MOST_COLOURS = 4  # red, green, blue and alpha; more channels are slices that a writer misnamed
_TIFFFILE_AS_IMAGEJ = "1.11a"  # the version it gives. Newer ones say "composite" unasked

_MICRONS = {
    **{"pm": 1e-6, "å": 1e-4, "angstrom": 1e-4, "nm": 1e-3, "nanometer": 1e-3},
    **dict.fromkeys(["μm", "um", "\\u00b5m", "micron", "micrometer"], 1),
    **{"mm": 1e3, "millimeter": 1e3, "cm": 1e4, "m": 1e6, "meter": 1e6, "in": 25400, "inch": 25400},
}
# For each value of the tag Orientation, the steps along y and x once rows and columns have been
# swapped, which they are from 5 on. `tifffile.reorient` mistakes 7 and 8 for each other.
_STEPS = {2: (1, -1), 3: (-1, -1), 4: (-1, 1), 6: (1, -1), 7: (-1, -1), 8: (-1, 1)}


@contextmanager
def open_tiff(path: Path, dimensions: int) -> Iterator[tuple[Raster, Float[np.ndarray, " 3"]]]:
    """All the series of a file as one stack, and a voxel's sides z, y and x.

    `dimensions` is 2 or 3 if the user's spacing says so, which settles what the file leaves open.
    """
    with _errors_raised(), TiffFile(path) as file:
        series = _whole_series(file)
        parts = [_raster(each, _depth_axis(each, len(series), dimensions)) for each in series]
        if len({part.shape[1:] for part in parts}) > 1:
            raise InputError("this file holds images of different sizes. Save one per file.")
        if file.is_ome and len(parts) > 1 and parts[0].shape[0] > 1 and dimensions != 3:
            raise InputError(
                f"this file holds {len(parts)} stacks. Save each as a file of its own or, if they "
                "are parts of one, give three spacings."
            )
        sides = np.ones(3) if dimensions else _spacing(file)
        yield _joined(parts), sides[[0, 2, 1]] if _orientation(file.pages.first) > 4 else sides


@contextmanager
def _errors_raised() -> Iterator[None]:
    """Of a file that is cut short, tifffile logs an error and goes on with the pages it has."""

    def note(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.ERROR and "TiffTag" not in record.getMessage():
            raise InputError("this file is cut short, or damaged.")
        return False

    logging.getLogger("tifffile").addFilter(note)
    try:
        yield
    finally:
        logging.getLogger("tifffile").removeFilter(note)


def _whole_series(file: TiffFile) -> list[TiffPageSeries]:
    """The series in the order of their slices, without thumbnails."""
    series = [each for each in file.series if not each.keyframe.is_reduced] or file.series[:1]
    if len(series) > 1 and series[0].kind == "generic":  # pages grouped by how they are packed
        pages = sorted(filter(None, chain(*series)), key=lambda page: page.treeindex)
        return [TiffPageSeries([page]) for page in pages]
    listed = sum(_page_count(level) for each in file.series for level in each.levels)
    if any(not page.aspage().is_reduced for page in file.pages[listed:]):
        counts = f"{len(file.pages):,} pages, but its description covers {listed:,}"
        raise InputError(f"this file has {counts}. Save it again as one stack.")
    return series


def _page_count(series: TiffPageSeries) -> int:
    return series.size // series.keyframe.size


def _depth_axis(series: TiffPageSeries, series_count: int, dimensions: int) -> int | None:
    """The axis along which the slices lie, if there are several."""
    axes = [at for at, size in enumerate(series.shape) if size > 1 and series.axes[at] not in "YX"]
    deep = [at for at in axes if series.axes[at] not in "CS"]
    if len(deep) > 1:
        raise InputError(f"this file has the axes {series.axes}. Save one stack per file.")
    if deep and series.axes[deep[0]] == "T" and dimensions != 3:
        raise InputError(
            "the pages of this file are marked as times. Save each as a file of its own or, if "
            "they are slices, give three spacings."
        )
    if deep and "S" in series.axes and not _are_colours(series, series.axes.index("S")):
        raise InputError(
            "each page of this stack has planes that may be colours or further slices. Save it "
            "with a slice to a page, or with its axes named."
        )
    if deep or not axes:
        return next(iter(deep), None)
    count = series.shape[axes[0]]
    if dimensions == 2 or (_are_colours(series, axes[0]) and count <= MOST_COLOURS):
        return None
    if dimensions == 3 or count > MOST_COLOURS or series_count > 1:
        return axes[0]
    raise InputError(
        f"this file's {count} planes are marked as colours or channels, as programs also mark "
        "slices. Give three spacings if they are slices, or two if they are one image."
    )


def _are_colours(series: TiffPageSeries, axis: int) -> bool:
    """Whether the writer meant it. Given bare slices, tifffile calls them channels or colours."""
    page, notes = series.keyframe, series.keyframe.parent.imagej_metadata or {}
    if series.axes[axis] == "C":
        by_hand = notes.get("ImageJ") != _TIFFFILE_AS_IMAGEJ or "LUTs" in notes
        return series.kind == "shaped" or (by_hand and notes.get("mode") == "composite")
    guessed = page.software.startswith("tifffile") or series.kind in ("shaped", "ome")
    return axis > series.axes.index("X") or not guessed or '"axes"' in page.description


def _raster(series: TiffPageSeries, depth_axis: int | None) -> Raster:
    page, axes, shape = series.keyframe, series.axes, series.shape
    if depth_axis is None:
        axes, shape, depth_axis = "Z" + axes, (1, *shape), 0
    grid = [depth_axis, axes.index("Y"), axes.index("X")]
    if _orientation(page) > 4:
        grid[1:] = grid[:0:-1]
    depth, height, width = (shape[axis] for axis in grid)
    require_at_most(height * width, MOST_PIXELS, "pixels")
    down, across = _STEPS.get(_orientation(page), (1, 1))
    by_page = prod(shape[depth_axis + 1 :]) % page.size == 0  # else a page holds several slices
    unpacked = series.nbytes // (depth if by_page else 1)
    require_at_most(unpacked, 3 * MOST_BYTES, "unpacked bytes in one piece")
    has_samples = any(axes[axis] in "CS" for axis in range(len(axes)) if axis not in grid)
    whole = lru_cache(1)(series.asarray)

    def read(block: slice) -> Slices:
        if by_page:
            numbers = np.arange(_page_count(series)).reshape(*shape[: depth_axis + 1], -1)
            pixels = np.array(
                [_page(series, int(number)) for number in numbers[..., block, :].flat]
            )
            pixels = pixels.reshape(*shape[:depth_axis], -1, *shape[depth_axis + 1 :])
        else:
            pixels = whole().reshape(shape).take(range(depth)[block], depth_axis)
        pixels = np.moveaxis(pixels, grid, range(3))
        pixels = pixels.reshape(*pixels.shape[:3], -1)[:, ::down, ::across]
        if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
            return _painted(pixels, [_palette(series, z) for z in range(depth)[block]])
        return _without_hidden(pixels, page) if has_samples else pixels

    return Raster((depth, height, width), read, page.compression == COMPRESSION.JPEG)


def _page(series: TiffPageSeries, number: int) -> np.ndarray:
    first, file = series.keyframe, series.keyframe.parent
    if series.is_truncated:  # as ImageJ saves over 4 GB: only the first page is listed
        start = first.dataoffsets[0] + number * first.nbytes
        return file.filehandle.read_array(file.byteorder + series.dtype.char, first.size, start)
    if (page := series[number]) is None:
        raise InputError("some pages of this stack are missing.")
    return page.asarray()


def _palette(series: TiffPageSeries, number: int) -> Shaped[np.ndarray, "3 entries"]:
    """Pillow gives each page a palette of its own. A file that describes its stack has one."""
    own = series[number] if series.kind in ("generic", "uniform") else None
    return np.asarray((own.aspage() if own else series.keyframe).colormap)


def _painted(indices: Slices, palettes: list[np.ndarray]) -> Slices:
    pairs = zip(indices[..., 0], palettes, strict=True)
    return np.array([palette.T.take(layer, axis=0) for layer, palette in pairs])


def _without_hidden(pixels: Slices, page: TiffPage) -> Slices:
    """The colours that a viewer shows, with none hidden under transparent pixels."""
    if page.extrasamples[-1:] == (EXTRASAMPLE.UNASSALPHA,):
        opaque = np.iinfo(pixels.dtype).max if pixels.dtype.kind in "iu" else 1
        colours, alpha = pixels[..., :-1], pixels[..., -1:]
        return np.concatenate([(colours * (alpha / opaque)).astype(pixels.dtype), alpha], axis=-1)
    return pixels


def _orientation(page: TiffPage) -> int:
    return int(page.tags.valueof("Orientation", 1))


def _joined(parts: list[Raster]) -> Raster:
    starts = np.cumsum([0, *(part.shape[0] for part in parts)]).tolist()
    shape = (starts[-1], *parts[0].shape[1:])
    require_at_most(prod(shape), MOST_VOXELS, "voxels")

    def read(block: slice) -> Slices:
        pieces = [
            part.read(slice(max(block.start - start, 0), block.stop - start))
            for part, start, end in zip(parts, starts, starts[1:], strict=False)
            if start < block.stop and block.start < end
        ]
        return np.concatenate(pieces) if len(pieces) > 1 else pieces[0]

    return Raster(shape, read, any(part.lossy for part in parts))


def _spacing(file: TiffFile) -> Float[np.ndarray, " 3"]:
    """The voxel's sides from OME or ImageJ. Plain resolution tags are a printer's, and ignored."""
    if file.ome_metadata:
        found = ElementTree.fromstring(file.ome_metadata).find(".//{*}Pixels")
        sizes = {} if found is None else found.attrib
        sides = [float(sizes.get(f"PhysicalSize{axis}", 1)) for axis in "ZYX"]
        return _in_one_unit(sides, [sizes.get(f"PhysicalSize{axis}Unit", "µm") for axis in "ZYX"])
    notes = file.imagej_metadata or {}
    unit = notes.get("unit", "inch")
    if "spacing" in notes or unit != "inch":
        across, down = file.pages.first.resolution
        sides = [abs(float(notes.get("spacing", 1))), 1 / down, 1 / across]
        return _in_one_unit(sides, [notes.get("zunit", unit), notes.get("yunit", unit), unit])
    return np.ones(3)


def _in_one_unit(sides: list[float], units: list[str]) -> Float[np.ndarray, " 3"]:
    """The sides z, y and x, all in the unit of x."""
    names = [str(unit).casefold().removesuffix("s").replace("metre", "meter") for unit in units]
    if len(set(names)) > 1 and not _MICRONS.keys() >= set(names):
        raise InputError(
            f"the units of x, y and z are {units[::-1]}. Give the spacing in one unit."
        )
    microns = np.array([_MICRONS.get(name, 1) for name in names])
    return sides * microns / microns[-1]
