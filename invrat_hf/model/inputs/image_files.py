"""Open an image, in whichever way it was given."""

import io
import math
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps, ImageStat

from ...errors import InvRatError

FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "PPM")  # none of these starts another program
GREY_MODES = ("1", "L", "LA")
NEARLY_WHITE = 224
MAX_PIXELS = 50_000_000
BIT_DEPTHS = (8, 10, 12, 14, 16)  # that cameras and scanners store in 16 bits
# Pillow keeps the high byte of 16-bit colours. Told of the other byte order, it keeps the low one.
_OTHER_BYTE_ORDER = {
    "RGB;16B": "RGB;16L",
    "RGB;16L": "RGB;16B",
    "RGB;16N": "RGB;16B" if sys.byteorder == "little" else "RGB;16L",
}


def open_image(source: Any, least_side: int | None = None, pixel_range: list[int] | None = None) -> Image.Image:
    """Open a PIL image, a file's path or bytes, a `datasets` cell or an array, as grey or RGB. Nothing is fetched.

    With `least_side` a JPEG may be decoded at a fraction of its size, which is many times quicker. See `own_size`.
    `pixel_range` is black and white in an image of over 8 bits. It defaults to the least depth that fits the image.
    """
    image = decode_image(source, least_side)
    if isinstance(image, np.ndarray):
        return Image.fromarray(_eight_bits(image, pixel_range))
    mode = "L" if image.mode in GREY_MODES else "RGB"
    if image.has_transparency_data:
        image = _on_a_ground(image.convert("RGBA"))
    return image if image.mode == mode else image.convert(mode)


def decode_image(source: Any, least_side: int | None = None) -> Image.Image | np.ndarray:
    """Return an upright image; or where it has over 8 bits, its pixels."""
    name = getattr(source, "filename", None)
    if isinstance(source, dict) and {"bytes", "path"} & set(source):
        name, source = source.get("path"), source.get("bytes") or source.get("path")
    if isinstance(source, str | os.PathLike):
        name = os.fspath(source)
    elif not isinstance(source, bytes | Image.Image):
        return _from_array(source)
    try:
        return _from_opened(source) if isinstance(source, Image.Image) else _from_file(source, least_side)
    except Exception as error:  # Pillow's decoders meet a damaged file with errors of many types
        is_unknown = isinstance(error, Image.UnidentifiedImageError)
        if is_unknown and isinstance(source, bytes) and (side := math.isqrt(len(source))) ** 2 == len(source) > 0:
            return Image.frombytes("L", (side, side), source)  # a bare grey square, as MNIST is stored
        reason = "its format is unknown" if is_unknown else getattr(error, "strerror", None) or error
        repair = f"Give a whole {', '.join(FORMATS)} file"
        if isinstance(error, FileNotFoundError):
            repair = "Mend the path"
        elif isinstance(error, OverflowError):
            repair = "Rescale the images to 0 to 1"
        named = f"the image {name[-200:]!r}" if name else "an image"
        raise InvRatError(f"Could not read {named}: {reason}. {repair}.") from error


def is_image_file(path: Path) -> bool:
    """Say whether a file is named as an image of one of the `FORMATS`, or else starts as one."""
    return Image.registered_extensions().get(path.suffix.lower()) in FORMATS or starts_as_image(path)


def starts_as_image(file: Path | io.BytesIO) -> bool:
    """Say whether a file has the header of one of the `FORMATS`."""
    try:
        with Image.open(file, formats=FORMATS):
            return True
    except Exception:  # see `decode_image`
        return False


def _eight_bits(pixels: np.ndarray, pixel_range: list[int] | None) -> np.ndarray:
    if pixel_range is None:
        brightest = int(pixels.max())
        pixel_range = [0, next(2**bits - 1 for bits in BIT_DEPTHS if brightest < 2**bits)]
    black, white = pixel_range
    levels = (np.arange(2**16).clip(black, white) - black) * 256 // (white - black + 1)
    return levels.astype(np.uint8)[pixels]


def _on_a_ground(image: Image.Image) -> Image.Image:
    """Lay an image on white, as a viewer does; or on black, if it is itself nearly white."""
    alpha = image.getchannel("A")
    is_light = alpha.getbbox() and ImageStat.Stat(image.convert("L"), alpha).mean[0] > NEARLY_WHITE
    ground = Image.new("RGB", image.size, "black" if is_light else "white")
    ground.paste(image, mask=alpha)
    return ground


def own_size(image: Image.Image) -> tuple[int, int]:
    """Return the size of the file that `open_image` read."""
    return getattr(image, "own_size", image.size)


def _from_file(source: str | os.PathLike[str] | bytes, least_side: int | None) -> Image.Image | np.ndarray:
    with _open(source) as image:
        size, low_byte_tiles = image.size, _low_byte_tiles(image)
        if least_side and image.mode in ("L", "RGB"):  # which are returned as they are
            image.draft(None, (least_side, least_side))
        drafted_size = image.size
        if _turn_upright(image) in (5, 6, 7, 8):
            size, drafted_size = size[::-1], drafted_size[::-1]
    if size != drafted_size:
        vars(image)["own_size"] = size
    if not low_byte_tiles:
        return _deep_pixels(image)
    with _open(source) as low_bytes:
        low_bytes.tile = low_byte_tiles
        _turn_upright(low_bytes)
    return np.asarray(image, np.uint16) * 256 + np.asarray(low_bytes)


def _open(source: str | os.PathLike[str] | bytes) -> Any:
    image = Image.open(io.BytesIO(source) if isinstance(source, bytes) else source, formats=FORMATS)
    if image.width * image.height > MAX_PIXELS:
        image.close()
        raise ValueError(f"it is over the limit of {MAX_PIXELS:,} pixels")
    return image


def _low_byte_tiles(image: Any) -> list[Any]:
    """Return the tiles that decode the low bytes of a 16-bit RGB file. Any other file has none."""
    tiles = []
    for tile in image.tile:
        raw_mode, *others = tile.args if isinstance(tile.args, tuple) else [tile.args]
        if raw_mode not in _OTHER_BYTE_ORDER or image.has_transparency_data:
            return []
        tiles.append(tile._replace(args=(_OTHER_BYTE_ORDER[raw_mode], *others)))
    return tiles


def _from_opened(image: Image.Image) -> Image.Image | np.ndarray:
    if _orientation(image) != 1:
        image = image.copy()  # the caller's stays as it is
        _turn_upright(image)
    return _deep_pixels(image)


def _orientation(image: Image.Image) -> Any:
    """Load an image, and return its EXIF orientation. A damaged EXIF block leaves the pixels whole, and says 1."""
    image.load()
    with suppress(Exception):
        return image.getexif().get(ExifTags.Base.Orientation, 1)
    return 1


def _turn_upright(image: Image.Image) -> Any:
    """Turn an image in place, and return the orientation that it had."""
    orientation = _orientation(image)
    with suppress(Exception):  # it writes the EXIF block again once it has turned the pixels, which can fail
        ImageOps.exif_transpose(image, in_place=True)
    return orientation


def _deep_pixels(image: Image.Image) -> Image.Image | np.ndarray:
    """Return the pixels of an image that has over 8 bits, and any other image as one of 8."""
    if image.mode != "F" and not image.mode.startswith("I"):
        return image
    pixels = np.asarray(image)
    if not (pixels.min() >= 0 and pixels.max() < 2**16):
        raise OverflowError("it has pixels below 0 or above 65,535, or not finite")
    if image.mode.startswith("I;16") or pixels.max() > 255:
        return pixels.astype(np.uint16)
    # Floats and 32-bit integers do not say what white is: here it is the lesser of 1 and 255 that fits.
    scale = 255 if image.mode == "F" and pixels.max() <= 1 else 1
    return Image.fromarray((pixels * scale).round().astype(np.uint8))


def _from_array(source: Any) -> Image.Image | np.ndarray:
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
    if array.shape[2:] == (1,):
        array = array[..., 0]
    if array.dtype == np.uint16 and array.max() > 255:
        if array.shape[2:] != (4,):
            return array
        array = array >> 8  # an alpha channel uses all 16 bits
    array = array * 255.0 if array.dtype.kind in "bf" else array
    if not (array.min() >= 0 and array.max() <= 255):
        raise InvRatError("Pixels are whole numbers from 0 to 255, or floats from 0 to 1. Rescale the images.")
    return Image.fromarray(array.round().astype(np.uint8))
