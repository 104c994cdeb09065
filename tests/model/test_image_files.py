import io
import struct
import zlib

import numpy as np
import pytest
from helpers import FIXTURES, tiny_vision
from PIL import ExifTags, Image

from invrat_hf import InvRatError, InvRatModel, train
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


def colour_png(pixels):
    """Write 16-bit RGB, which Pillow cannot."""

    def chunk(kind, content):
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    header = struct.pack(">IIBBBBB", pixels.shape[1], pixels.shape[0], 16, 2, 0, 0, 0)
    lines = b"".join(b"\0" + line.astype(">u2").tobytes() for line in pixels)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(lines)) + chunk(b"IEND", b"")


DEEP_FORMS = {
    "png": lambda pixels: saved(Image.fromarray(pixels)),
    "tiff": lambda pixels: saved(Image.fromarray(pixels), "TIFF"),
    "pgm": lambda pixels: saved(Image.fromarray(pixels), "PPM"),
    "floats": lambda pixels: saved(Image.fromarray(pixels.astype(np.float32)), "TIFF"),
    "colour": lambda pixels: colour_png(np.dstack([pixels] * 3)),
    "opened": Image.fromarray,
    "array": np.asarray,
}


@pytest.mark.parametrize("form", DEEP_FORMS)
@pytest.mark.parametrize("bits", [10, 12, 14, 16])
def test_a_picture_alone_is_read_by_the_least_depth_that_fits(bits, form):
    assert greys(DEEP_FORMS[form](RAMP.astype(np.uint16) << (bits - 8))) == RAMP.tolist()


def seen_by(model, image):
    return model.processor([image])["input_values"][0, 0]


@pytest.mark.parametrize("form", DEEP_FORMS)
def test_a_model_spreads_the_range_of_its_scans_and_a_dark_one_stays_dark(form, tmp_path):
    dark, light = (np.tile(np.array([low, low + 511], np.uint16), (40, 20)) for low in (1000, 1512))
    with_hot_pixel = dark.copy()
    with_hot_pixel[0, 0] = 65535
    scans = [DEEP_FORMS[form](pixels) for pixels in (with_hot_pixel, dark, light)]

    InvRatModel.from_encoder("cnn", images=scans).save_pretrained(tmp_path)
    model = InvRatModel.from_pretrained(tmp_path)

    assert [seen_by(model, scan).unique().tolist() for scan in scans[1:]] == [[0, 127], [128, 255]]


def test_a_vision_transformer_gets_the_range_of_all_its_scans():
    scans = [np.full((8, 8), level, np.uint16) for level in [1030] * 60 + [4000]]
    assert InvRatModel.from_encoder(tiny_vision(), images=iter(scans)).config.pixel_range == [1030, 4000]


@pytest.mark.parametrize("name", ["format-1-image", "format-3-photographs"])
def test_an_older_checkpoint_keeps_the_top_eight_bits(name):
    scan = saved(Image.fromarray(np.full((8, 8), 4095, np.uint16)))
    assert seen_by(InvRatModel.from_pretrained(FIXTURES / name), scan).unique().tolist() == [15]


@pytest.mark.filterwarnings("ignore:.*(EXIF|Truncated)")
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("block", [b"written by a scanner", b"MM\0*", b"II*\0\x08\0\0\0\xff\xff\x12"])
def test_a_damaged_exif_block_leaves_the_picture_readable(block, kind):
    file = saved(Image.new("RGB", (6, 4)), kind, exif=b"Exif\0\0" + block, dpi=(72, 72))
    assert open_image(file).size == open_image(Image.open(io.BytesIO(file))).size == (6, 4)


def test_a_photo_is_upright_though_its_other_tags_cannot_be_written_again():
    orientation, text_as_resolution = (274, 3, 1, b"\x06\0\0\0"), (282, 2, 4, b"abc\0")
    tags = b"".join(struct.pack("<HHI4s", *tag) for tag in (orientation, text_as_resolution))
    file = saved(Image.fromarray(RAMP), exif=b"Exif\0\0II*\0\x08\0\0\0\x02\0" + tags + bytes(4))
    assert greys(file) == RAMP.T.tolist()


NOISE = Image.fromarray(np.random.default_rng(0).integers(256, size=(200, 200, 3), dtype=np.uint8))


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "TIFF", "WEBP", "AVIF", "BMP"])
def test_a_half_written_file_is_named(kind, tmp_path):
    whole = saved(NOISE, kind)
    (path := tmp_path / "half").write_bytes(whole[: len(whole) // 2])
    for source in (path, {"bytes": path.read_bytes(), "path": "half"}):
        with pytest.raises(InvRatError, match=r"Could not read the image '.*half'"):
            open_image(source)


def test_training_skips_a_png_that_ends_in_zeros_and_knows_copies_under_other_names(tmp_path, caplog):
    for number in range(20):
        picture = NOISE.crop((number, 0, number + 8, 8))
        for split, name in (("train", f"{number}.png"), ("test", f"copy of {number}.png")):
            (folder := tmp_path / "Dr. Lee" / split / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
            (picture if split == "train" or number < 15 else picture.rotate(90)).save(folder / name)
    whole = saved(NOISE)
    (tmp_path / "Dr. Lee/train/a/half.png").write_bytes(whole[:1000].ljust(len(whole), b"\0"))

    model = train(tmp_path / "Dr. Lee", encoder="cnn", max_steps=1, validation_share=0)

    assert "Dr. Lee/train/a/half.png" in caplog.text
    assert model.results["test_rows_in_training"] == 15
