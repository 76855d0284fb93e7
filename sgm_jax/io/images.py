"""Images and TIFF stacks as arrays of pixels, with the size of a pixel where the file has it."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
from jaxtyping import Float, Int, Shaped
from PIL import Image, ImageSequence

from sgm_jax.errors import MOST_BYTES, MOST_PIXELS, MOST_VOXELS, InputError, require_at_most
from sgm_jax.graphs.skeleton.masks import Mask, mask_of

_MICRONS = {"nm": 1e-3, "µm": 1.0, "um": 1.0, "micron": 1.0, "mm": 1e3, "cm": 1e4, "m": 1e6}


class Raster(NamedTuple):
    """Axes are in NumPy's order: (z,) y, x."""

    pixels: Shaped[np.ndarray, "*grid channels"]
    spacing: Float[np.ndarray, " k"]
    pages_are_times: bool = False


def read_mask(
    path: Path, only: Int[np.ndarray, " types"] | None, spacing: Sequence[float] | None
) -> Mask:
    """The vessels of an image or a stack. A `spacing` is x, y(, z), or one number for all."""
    pixels, sides, pages_are_times = read_image(path)
    if pages_are_times and (spacing is None or len(spacing) < 3):
        raise InputError(
            "the pages of this file are marked as times. Save each as a file of its own or, if "
            "they are slices, give three spacings."
        )
    if spacing is not None:
        if len(spacing) not in (1, len(sides)):
            raise InputError(f"this mask is {len(sides)}D, so give {len(sides)} spacings.")
        sides = np.resize(np.array(spacing, float)[::-1], len(sides))
    if not (np.isfinite(sides) & (sides > 0)).all():
        raise InputError(f"the spacing must be positive, not {sides[::-1].tolist()}.")
    return mask_of(pixels, sides, only)


def read_image(path: Path) -> Raster:
    """A 2D image, or a stack from a TIFF file of many pages."""
    if path.suffix.lower() in (".tif", ".tiff"):
        return _read_tiff(path)
    with _opened(path) as image:
        if image.format != "MPO" and getattr(image, "is_animated", False):
            raise InputError("this image has several frames. Save a stack as TIFF.")
        return Raster(_pixels(image), np.ones(2))


def _opened(path: Path) -> Image.Image:
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(path)
    except Image.DecompressionBombError:
        raise InputError(f"this image has more pixels than the limit of {MOST_PIXELS:,}.") from None
    except Image.UnidentifiedImageError:
        raise InputError("this is not an image, or it is damaged.") from None
    return image


def _pixels(image: Image.Image) -> Shaped[np.ndarray, "y x channels"]:
    require_at_most(image.width * image.height, MOST_PIXELS, "pixels")
    if image.has_transparency_data and not image.mode.startswith("I"):
        # Premultiplied, so that whatever colour hides under transparent pixels counts for nothing.
        return np.asarray(image.convert("RGBA").convert("RGBa"))
    if image.mode == "P" or len(image.getbands()) > 1:
        return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
    return np.asarray(image.convert("L") if image.mode == "1" else image)[..., None]


def _read_tiff(path: Path) -> Raster:
    import tifffile

    with tifffile.TiffFile(path) as file:
        series, page = file.series[0], file.pages.first
        if len(file.series) > 1 and all(other.shape == page.shape for other in file.series):
            return Raster(_stacked_pages(path, len(file.series)), np.ones(3))
        sizes = {axis: size for axis, size in series.sizes.items() if size > 1}
        slices = [axis for axis in sizes if axis not in ("height", "width", "sample", "channel")]
        if len(slices) > 1:
            raise InputError(f"this file has the axes {series.axes}. Save one stack per file.")
        depth = sizes[slices[0]] if slices else 1
        if page.compression not in tifffile.TIFF.DECOMPRESSORS or (
            depth == 1 and page.colormap is not None
        ):
            pixels = _stacked_pages(path, depth)  # Pillow has LZW built in, and applies palettes
        else:
            pixels = _series_pixels(series, depth)
        spacing = _spacing(file)
    if depth == 1:
        return Raster(pixels[0], spacing[1:])
    return Raster(pixels, spacing, pages_are_times=slices == ["time"])


def _series_pixels(series: Any, depth: int) -> Shaped[np.ndarray, "z y x channels"]:
    height, width = series.sizes["height"], series.sizes["width"]
    _check_size(depth, height, width)
    require_at_most(series.nbytes, 3 * MOST_BYTES, "unpacked bytes")
    colours = [index for index, axis in enumerate(series.axes) if axis in "CS"]
    pixels = np.moveaxis(series.asarray(), colours, range(-len(colours), 0))
    return pixels.reshape(depth, height, width, -1)


def _stacked_pages(path: Path, depth: int) -> Shaped[np.ndarray, "z y x channels"]:
    with _opened(path) as image:
        _check_size(depth, image.height, image.width)
        if depth == 1:
            return _pixels(image)[None]
        if getattr(image, "n_frames", 1) != depth:
            raise InputError("this compressed stack has several channels. Save one per file.")
        return np.stack([_pixels(frame) for frame in ImageSequence.Iterator(image)])


def _check_size(depth: int, height: int, width: int) -> None:
    require_at_most(height * width, MOST_PIXELS, "pixels")
    require_at_most(depth * height * width, MOST_VOXELS, "voxels")


def _spacing(file: Any) -> Float[np.ndarray, " 3"]:
    """The voxel's sides from OME or ImageJ. Plain resolution tags are a printer's, and ignored."""
    if file.is_ome:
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
    microns = np.array([_MICRONS.get(unit, 1) for unit in units])
    return sides * microns / microns[-1]
