"""Images and TIFF stacks as masks, with the size of a pixel where the file has it."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int, Shaped
from PIL import Image, ImageOps

from sgm_jax.errors import MOST_PIXELS, InputError, require_at_most
from sgm_jax.graphs.skeleton.masks import Mask, Raster, vessel_colours


def read_mask(
    path: Path, only: Int[np.ndarray, " types"] | None, spacing: Sequence[float] | None
) -> Mask:
    """The vessels of an image or a stack. A `spacing` is x, y(, z), or one number for all."""
    if path.suffix.lower() in (".tif", ".tiff"):
        from sgm_jax.io.tiff import open_tiff

        with open_tiff(path, dimensions=0 if spacing is None else len(spacing)) as (raster, sides):
            return _mask(raster, sides, only, spacing)
    with _opened(path) as image:
        pixels, lossy = _shown(image)[None], image.format in ("JPEG", "MPO")
    return _mask(Raster(pixels.shape[:3], pixels.__getitem__, lossy), np.ones(3), only, spacing)


def _mask(
    raster: Raster,
    sides: Float[np.ndarray, " 3"],
    only: Int[np.ndarray, " types"] | None,
    spacing: Sequence[float] | None,
) -> Mask:
    shape = raster.shape if raster.shape[0] > 1 else raster.shape[1:]
    sides = sides[-len(shape) :]
    if spacing is not None:
        if len(spacing) not in (1, len(sides)):
            raise InputError(f"this mask is {len(sides)}D, so give {len(sides)} spacings.")
        sides = np.resize(np.array(spacing, float)[::-1], len(sides))
    if not (np.isfinite(sides) & (sides > 0)).all():
        raise InputError(f"the spacing must be positive, not {sides[::-1].tolist()}.")
    return Mask(vessel_colours(raster, only).reshape(shape), sides)


def _shown(image: Image.Image) -> Shaped[np.ndarray, "y x channels"]:
    """The pixels as a viewer shows them: upright, and in the colours of their palette."""
    if image.format != "MPO" and getattr(image, "is_animated", False):
        raise InputError("this image has several frames. Save a stack as TIFF.")
    require_at_most(image.width * image.height, MOST_PIXELS, "pixels")
    ImageOps.exif_transpose(image, in_place=True)
    if image.has_transparency_data and not image.mode.startswith("I"):
        # Premultiplied, so that a colour that hides under transparent pixels is not seen.
        return np.asarray(image.convert("RGBA").convert("RGBa"))
    if image.mode == "P" or len(image.getbands()) > 1:
        return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
    return np.asarray(image.convert("L") if image.mode == "1" else image)[..., None]


def _opened(path: Path) -> Image.Image:
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(path)
    except Image.DecompressionBombError:
        raise InputError(f"this image has more pixels than the limit of {MOST_PIXELS:,}.") from None
    except Image.UnidentifiedImageError:
        raise InputError("this is not an image, or it is damaged.") from None
    return image
