import io

import numpy as np
import pytest
from PIL import ExifTags, Image

from invrat_hf import InvRatError
from invrat_hf.model.inputs.image_files import open_image

RAMP = np.array([[0, 64, 128, 255]], np.uint8)


def saved(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def greys(source):
    return np.asarray(open_image(source).convert("L")).tolist()


@pytest.mark.parametrize(
    "pixels", [RAMP.astype(np.uint16) * 257, RAMP.astype(np.float32) / 255, RAMP.astype(np.float32)], ids=str
)
def test_deep_and_float_pixels_keep_their_greys(pixels):
    assert greys(Image.fromarray(pixels)) == greys(saved(Image.fromarray(pixels), "TIFF")) == RAMP.tolist()


@pytest.mark.parametrize(("ink", "expected"), [(0, 255 - RAMP), (255, RAMP)])
def test_a_drawing_stands_out_from_a_transparent_ground(ink, expected):
    drawing = Image.merge("LA", [Image.new("L", (4, 1), ink), Image.fromarray(RAMP)])
    assert greys(saved(drawing)) == greys(np.asarray(drawing.convert("RGBA"))) == expected.tolist()


def test_a_photo_is_upright_as_a_file_and_as_an_opened_image():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    file = saved(Image.fromarray(RAMP), exif=exif)
    assert greys(file) == greys(Image.open(io.BytesIO(file))) == RAMP.T.tolist()


def test_pixels_of_no_known_range_are_refused():
    with pytest.raises(InvRatError, match="Rescale"):
        open_image(Image.fromarray(np.array([[-1.0, 1.0]], np.float32)))
