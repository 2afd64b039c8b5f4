import io
import struct
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, ImageOps, PngImagePlugin

from ood_engine import UserError
from ood_engine.data import content, limits
from ood_engine.data.decode import decode
from ood_engine.data.items import Item
from tests.inputs import damaged, encoded, scene, write_tree

PLAIN = scene()
GREY = PLAIN[..., 2]
WIDE = PLAIN.astype(np.uint16) * 257


def png16(samples):
    return cv2.imencode(".png", samples[..., ::-1] if samples.ndim == 3 else samples)[1].tobytes()


def tiff(samples, **options):
    stream = io.BytesIO()
    options.setdefault("photometric", "rgb" if samples.ndim == 3 else "minisblack")
    tifffile.imwrite(stream, samples, **options)
    return stream.getvalue()


def tagged(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return exif


def with_long_note():
    notes = PngImagePlugin.PngInfo()
    notes.add_text("XML:com.adobe.xmp", "x" * 2_000_000, zip=True)
    return encoded(PLAIN, pnginfo=notes)


COLOUR = {
    "jpeg": lambda: encoded(PLAIN, "JPEG", quality=95),
    "progressive jpeg": lambda: encoded(PLAIN, "JPEG", quality=95, progressive=True),
    "cmyk jpeg": lambda: encoded(Image.fromarray(PLAIN).convert("CMYK"), "JPEG", quality=95),
    "jpeg with broken exif": lambda: encoded(PLAIN, "JPEG", quality=95, exif=b"Exif\0\0II*\0\xff"),
    "palette png": lambda: encoded(Image.fromarray(PLAIN).quantize(256, Image.Quantize.MEDIANCUT)),
    "opaque rgba png": lambda: encoded(Image.fromarray(PLAIN).convert("RGBA")),
    "png with a long note": with_long_note,
    "16-bit png": lambda: png16(WIDE),
    "shifted 16-bit png": lambda: png16(PLAIN.astype(np.uint16) << 8),
    "12-bit png": lambda: png16((PLAIN / 255 * 4095).round().astype(np.uint16)),
    "tiff": lambda: encoded(PLAIN, "TIFF", compression="tiff_lzw"),
    "16-bit tiff": lambda: tiff(WIDE),
    "big-endian 16-bit tiff": lambda: tiff(WIDE, byteorder=">"),
    "12-bit bigtiff": lambda: tiff(WIDE >> 4, bigtiff=True),
    "planar 16-bit tiff": lambda: tiff(WIDE.transpose(2, 0, 1), planarconfig="separate"),
    "float tiff": lambda: tiff(PLAIN / np.float32(255)),
    "double tiff": lambda: tiff(PLAIN / 255),
    "half tiff": lambda: tiff((PLAIN / 255).astype(np.float16)),
    "float tiff to 255": lambda: tiff(PLAIN.astype(np.float32)),
    "webp": lambda: encoded(PLAIN, "WEBP", quality=95),
    "avif": lambda: encoded(PLAIN, "AVIF", quality=95, speed=10),
    "heic": lambda: encoded(PLAIN, "HEIF", quality=95),
    "bmp": lambda: encoded(PLAIN, "BMP"),
    "animated gif": lambda: encoded(
        PLAIN, "GIF", save_all=True, append_images=[Image.new("RGB", (64, 48))]
    ),
    "pil image": lambda: Image.fromarray(PLAIN),
    "channels first": lambda: PLAIN.transpose(2, 0, 1),
    "float array": lambda: PLAIN / 255,
    "int64 array": lambda: PLAIN.astype(np.int64),
}
GREYS = {
    "jpeg": lambda: encoded(GREY, "JPEG", quality=95),
    "with alpha": lambda: encoded(Image.fromarray(GREY).convert("LA")),
    "16-bit png": lambda: png16(WIDE[..., 2]),
    "16-bit tiff": lambda: tiff(WIDE[..., 2]),
    "16-bit tiff, white is zero": lambda: tiff(~WIDE[..., 2], photometric="miniswhite"),
    "16-bit pgm": lambda: encoded(WIDE[..., 2], "PPM"),
    "32-bit tiff": lambda: encoded(WIDE[..., 2].astype(np.int32), "TIFF"),
    "float tiff": lambda: encoded(GREY / np.float32(255), "TIFF"),
    "16-bit pil image": lambda: Image.fromarray(WIDE[..., 2]),
}


def distance(raw, twin, **options):
    return np.abs(np.asarray(decode(raw, **options), float) - np.atleast_3d(twin)).mean()


@pytest.mark.parametrize("form", COLOUR)
def test_colour_images_decode_like_their_plain_twin(form):
    assert distance(COLOUR[form](), PLAIN) < 4


@pytest.mark.parametrize("form", GREYS)
def test_grey_images_decode_like_their_plain_twin(form):
    assert distance(GREYS[form](), GREY) < 1


def test_every_format_scores_like_its_plain_twin(detector, tmp_path):
    files = {form: raw for form, make in COLOUR.items() if isinstance(raw := make(), bytes)}
    table = detector.score(write_tree(tmp_path, files))
    twin, upside_down = detector.score([PLAIN, 255 - PLAIN]).score
    assert len(table) == len(files) and table.error.isna().all()
    assert np.abs(table.score - twin).max() < abs(upside_down - twin) / 4


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "deep PNG", "deep TIFF", "PIL"])
def test_images_are_turned_upright(kind, orientation):
    shown = Image.fromarray(GREY)
    shown.getexif()[ExifTags.Base.Orientation] = orientation
    pixels = WIDE[..., 2] if kind.startswith("deep") else GREY
    raw = shown if kind == "PIL" else encoded(pixels, kind.split()[-1], exif=tagged(orientation))
    assert distance(raw, np.asarray(ImageOps.exif_transpose(shown))) < 2


@pytest.mark.parametrize("kind", ["AVIF", "HEIF"])
def test_phone_formats_are_turned_once(kind):
    raw = encoded(np.rot90(PLAIN), kind, exif=tagged(6).tobytes(), quality=95)
    assert distance(raw, PLAIN) < 4


@pytest.mark.parametrize("kind", ["PNG", "WEBP", "TIFF", "deep", "palette"])
def test_colours_under_transparency_stay_hidden(kind):
    pixels = np.dstack([PLAIN, np.full(GREY.shape, 255, np.uint8)])
    pixels[:, :32] = (255, 0, 255, 0)
    if kind == "deep":
        raw = cv2.imencode(".png", pixels[..., [2, 1, 0, 3]].astype(np.uint16) * 257)[1].tobytes()
    elif kind == "palette":
        indexed = Image.fromarray(pixels[..., :3]).quantize(256, Image.Quantize.MEDIANCUT)
        raw = encoded(indexed, transparency=indexed.getpixel((0, 0)))
    else:
        raw = encoded(pixels, kind, lossless=True, exact=True)
    shown = np.asarray(decode(raw))
    assert (shown[:, :32] == 255).all()
    assert np.abs(shown[:, 32:] - PLAIN[:, 32:].astype(int)).mean() < 4


@pytest.mark.parametrize("noise", [0, 20])
def test_frames_of_a_12_bit_camera_keep_their_brightness(noise):
    rng = np.random.default_rng(0)
    for level in (30, 200, 256, 1000, 1024, 2048, 4000):
        frame = (level + rng.integers(0, noise + 1, (16, 16))).astype(np.uint16)
        assert distance(png16(frame), frame * (255 / 4095)) <= 0.5


def test_the_reference_fixes_the_white_level_for_dark_frames():
    def frame(level):
        return png16(np.arange(level - 16, level, dtype=np.uint16).reshape(4, 4))

    white = content.white_level([Item("a", data=frame(3000)), Item("b", data=frame(60000))])
    shown = [np.mean(decode(frame(level), white=white)) for level in (100, 4000, 5000, 60000)]
    assert shown == pytest.approx([0, 15.5, 19.4, 233.4], abs=0.6)


def test_a_widened_8_bit_image_is_exact_whatever_the_reference():
    dim = png16(WIDE // 257 // 8 * 257)
    assert content.white_level([Item("dim", data=dim)]) == 65535
    assert distance(png16(WIDE), PLAIN, white=4095) == 0
    assert content.white_level([Item("plain", data=encoded(PLAIN))]) is None


def test_gaps_in_a_float_image_are_black():
    samples = GREY / np.float32(255)
    samples[0, :2] = np.nan, np.inf
    shown = np.asarray(decode(tiff(samples)))[..., 0]
    assert not shown[0, :2].any() and (shown[1:] == GREY[1:]).all()


@pytest.mark.parametrize(
    ("raw", "cause"),
    [
        (b"", "empty file"),
        (b"<html>Not found</html>", "not an image"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "not an image"),
        (encoded(scene(300, 300), "JPEG")[:2000], "damaged image"),
        (png16(WIDE)[:200], "damaged image"),
        (tiff(np.zeros((13, 8, 8), np.uint16), planarconfig="separate"), "13 bands"),
        (np.zeros((9, 9, 9)), "not an image"),
        (np.array([["a"]]), "not an image"),
        (PLAIN / 127.5 - 1, "normalised"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_names_its_cause(raw, cause):
    with pytest.raises(UserError, match=cause):
        decode(raw)


def test_damage_gives_an_image_or_a_user_error():
    rng, refused = np.random.default_rng(0), 0
    for form in ("jpeg", "palette png", "16-bit png", "16-bit tiff", "webp", "animated gif"):
        whole = COLOUR[form]()
        for _ in range(25):
            try:
                assert decode(damaged(whole, rng)).mode == "RGB"
            except UserError:
                refused += 1
    assert refused > 30


def test_a_100_megapixel_photo_passes():
    raw = encoded(Image.new("L", (11648, 8736), 90), "JPEG")
    image = decode(raw, at_least=256)
    assert 256 <= min(image.size) < 2000 and image.getpixel((0, 0)) == (90, 90, 90)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [16_000, 100_000])
@pytest.mark.parametrize("bits", [8, 16])
def test_too_many_pixels_are_refused_from_the_header(side, bits):
    assert side**2 > limits.MAX_PIXELS
    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, bits, 0, 0, 0, 0)
    whole = encoded(GREY)
    raw = whole[:12] + header + struct.pack(">I", zlib.crc32(header)) + whole[33:]
    with pytest.raises(UserError, match="250 megapixels"):
        decode(raw)
