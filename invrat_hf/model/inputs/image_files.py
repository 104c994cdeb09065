"""Open an image, in whichever way it was given."""

import io
import math
import os
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps, ImageStat

from ...errors import InvRatError

FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "PPM")  # none of these starts another program
NEARLY_WHITE = 224
MAX_PIXELS = 50_000_000


def open_image(source: Any, least_side: int | None = None) -> Image.Image:
    """Open a PIL image, a file's path or bytes, a `datasets` cell or an array, as grey or RGB. Nothing is fetched.

    With `least_side` a JPEG may be decoded at a fraction of its size, which is many times quicker. See `own_size`.
    """
    if isinstance(source, dict) and {"bytes", "path"} & set(source):
        source = source.get("bytes") or source.get("path")
    if isinstance(source, str | os.PathLike | bytes):
        source = _read(source, least_side)
    elif not isinstance(source, Image.Image):
        source = _from_array(source)
    elif source.getexif().get(ExifTags.Base.Orientation, 1) != 1:
        source = ImageOps.exif_transpose(source)
    mode = "L" if source.mode in ("1", "L", "LA", "F") or source.mode.startswith("I") else "RGB"
    if source.mode == "F" or source.mode.startswith("I"):
        return Image.fromarray(_eight_bits(np.asarray(source), source.mode))
    if source.has_transparency_data:
        source = _on_a_ground(source.convert("RGBA"))
    return source if source.mode == mode else source.convert(mode)


def is_image_file(path: Path) -> bool:
    """Say whether a file is named as an image of one of the `FORMATS`, or else starts as one."""
    if Image.registered_extensions().get(path.suffix.lower()) in FORMATS:
        return True
    try:
        with Image.open(path, formats=FORMATS):
            return True
    except Exception:  # see `_read`
        return False


def _eight_bits(pixels: np.ndarray, mode: str) -> np.ndarray:
    """Floats and 32-bit integers do not say what white is: it is the least of 1, 255 and 65,535 that fits."""
    if not (pixels.min() >= 0 and pixels.max() < 2**16):
        raise InvRatError("An image has pixels below 0 or above 65,535, or not finite. Rescale the images to 0 to 1.")
    if mode.startswith("I;16") or pixels.max() > 255:
        return (pixels.astype(np.uint16) >> 8).astype(np.uint8)
    return (pixels * (255 if mode == "F" and pixels.max() <= 1 else 1)).round().astype(np.uint8)


def _on_a_ground(image: Image.Image) -> Image.Image:
    """White, as a viewer shows it; or black, behind a drawing that is itself nearly white."""
    alpha = image.getchannel("A")
    is_light = alpha.getbbox() and ImageStat.Stat(image.convert("L"), alpha).mean[0] > NEARLY_WHITE
    ground = Image.new("RGB", image.size, "black" if is_light else "white")
    ground.paste(image, mask=alpha)
    return ground


def own_size(image: Image.Image) -> tuple[int, int]:
    """Return the size of the file that `open_image` read."""
    return getattr(image, "own_size", image.size)


def _read(source: str | os.PathLike[str] | bytes, least_side: int | None) -> Image.Image:
    name = "an image's bytes" if isinstance(source, bytes) else f"the image {os.fspath(source)[:200]!r}"
    try:
        with Image.open(io.BytesIO(source) if isinstance(source, bytes) else source, formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise ValueError(f"it is over the limit of {MAX_PIXELS:,} pixels")
            size, is_turned = image.size, image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
            if least_side and image.mode in ("L", "RGB"):  # which are returned as they are
                image.draft(None, (least_side, least_side))
            is_draft = image.size != size
            ImageOps.exif_transpose(image, in_place=True)  # which also loads it
            vars(image).update({"own_size": size[::-1] if is_turned else size} if is_draft else {})
            return image
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        is_unknown = isinstance(error, Image.UnidentifiedImageError)
        if is_unknown and isinstance(source, bytes) and (side := math.isqrt(len(source))) ** 2 == len(source) > 0:
            return Image.frombytes("L", (side, side), source)  # a bare grey square, as MNIST is stored
        reason = "its format is unknown" if is_unknown else getattr(error, "strerror", None) or error
        repair = "Mend the path" if isinstance(error, FileNotFoundError) else f"Give a whole {', '.join(FORMATS)} file"
        raise InvRatError(f"Could not read {name}: {reason}. {repair}.") from error


def _from_array(source: Any) -> Image.Image:
    try:
        array = np.asarray(source.detach().cpu() if hasattr(source, "detach") else source)
    except ValueError:
        array = np.asarray(None)
    if array.ndim == 3 and array.shape[0] in (1, 3) and array.shape[2] not in (1, 3, 4):
        array = array.transpose(1, 2, 0)
    is_picture = array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (1, 3, 4))
    if not (is_picture and array.size and array.dtype.kind in "buif"):
        shape = f" of shape {array.shape}" if array.ndim else ""
        raise InvRatError(f"An image is a PIL image, a file or an array of pixels, not {type(source).__name__}{shape}.")
    if array.dtype == np.uint16 and array.max() > 255:
        array = array >> 8
    array = array * 255.0 if array.dtype.kind in "bf" else array
    if not (array.min() >= 0 and array.max() <= 255):
        raise InvRatError("Pixels are whole numbers from 0 to 255, or floats from 0 to 1. Rescale the images.")
    array = array.round().astype(np.uint8)
    return Image.fromarray(array[..., 0] if array.shape[2:] == (1,) else array)
