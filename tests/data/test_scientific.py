import io
import tracemalloc

import imagecodecs
import numpy as np
import pillow_heif
import pydicom
import pytest
import tifffile
from PIL import Image

from ood_engine import UserError
from ood_engine.data import content, deep
from ood_engine.data.decode import decode
from ood_engine.data.items import Item
from ood_engine.data.sources import open_images
from ood_engine.models.model import Model
from ood_engine.models.spec import load_model
from tests import samples
from tests.inputs import encoded, scene

RAMP = np.tile(np.arange(256.0), (32, 1))
PLAIN = scene()
WIDE = PLAIN.astype(np.uint16) * 257
INFRARED = np.random.default_rng(0).integers(1, 200, PLAIN.shape[:2])


def tiff(values, **options):
    stream = io.BytesIO()
    tifffile.imwrite(stream, values, **{"photometric": "minisblack"} | options)
    return stream.getvalue()


def dicom(values, photometric="MONOCHROME2", bits=12, **tags):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = pydicom.uid.CTImageStorage
    dataset.set_pixel_data(values, photometric, bits)
    dataset.update(tags)
    stream = io.BytesIO()
    dataset.save_as(stream, enforce_file_format=True)
    return stream.getvalue()


def with_fill(values, fill):
    return np.vstack([values, np.full((8, 256), fill, values.dtype)])


def with_hot_pixel(values):
    values = np.vstack([values, values[:1]])
    values[-1, -1] = 65535
    return values


INSTRUMENTS = {
    "ct": lambda: tiff(with_fill((RAMP * 5.5 - 1000).astype(np.int16), -32768)),
    "radar in dB": lambda: tiff(with_fill((RAMP / 10 - 30).astype(np.float32), np.nan)),
    "centikelvin": lambda: encoded(with_fill((RAMP * 2 + 29300).astype(np.uint16), 0)),
    "kelvin": lambda: tiff((RAMP / 50 + 293).astype(np.float32)),
    "faint reflectance": lambda: tiff(RAMP / 10_000, compression="lzw"),
    "a hot pixel": lambda: tiff(with_hot_pixel((RAMP * 3).astype(np.uint16))),
    "no data at the top": lambda: tiff(
        with_fill((RAMP * 3 + 9000).astype(np.uint16), 65535), extratags=[(42113, "s", 0, "65535")]
    ),
    "dicom ct": lambda: dicom((RAMP * 5).astype(np.uint16), RescaleIntercept=-1024, RescaleSlope=1),
    "dicom x-ray": lambda: dicom(4095 - (RAMP * 16).astype(np.uint16), "MONOCHROME1"),
    "radar array": lambda: RAMP / 10 - 30,
}


@pytest.mark.parametrize("name", INSTRUMENTS)
def test_the_picture_survives_in_the_saved_model(name, tmp_path):
    raw = INSTRUMENTS[name]()
    load_model(samples.tiny_model(), open_images([raw])).save(tmp_path / "a.model")
    row = np.asarray(decode(raw, white=Model.load(tmp_path / "a.model").white))[0, :, 0]
    assert (np.diff(row.astype(int)) >= 0).all() and len(np.unique(row)) > 200


def test_a_warmer_frame_stays_brighter():
    frames = [encoded((RAMP + start).astype(np.uint16)) for start in (29300, 29400, 29500)]
    levels = content.white_level([Item("", data=frame) for frame in frames[::2]])
    means = [np.mean(decode(frame, white=levels)) for frame in frames]
    assert np.diff(means) == pytest.approx([255 * 100 / (455 * 1.1)] * 2, abs=1)


def test_a_signed_image_is_not_black_without_a_reference():
    assert len(np.unique(decode(INSTRUMENTS["ct"]()))) > 200


BANDS = {
    "three bands": lambda: tiff(WIDE, planarconfig="contig", compression="lzw", predictor=True),
    "separate bands": lambda: tiff(WIDE.transpose(2, 0, 1), planarconfig="separate", tile=(16, 16)),
    "three 8-bit bands": lambda: tiff(PLAIN, planarconfig="contig"),
    "four bands": lambda: tiff(
        np.dstack([WIDE, INFRARED * 257]).astype("u2"), planarconfig="contig"
    ),
    "infrared as alpha": lambda: tiff(
        np.dstack([WIDE, INFRARED * 257]).astype("u2"), photometric="rgb"
    ),
    "8-bit infrared": lambda: tiff(np.dstack([PLAIN, INFRARED]).astype("u1"), photometric="rgb"),
    "cmyk": lambda: tiff(np.dstack([~WIDE, 0 * WIDE[..., 0]]), photometric="separated"),
    "colour dicom": lambda: dicom(PLAIN, "RGB", 8),
}


@pytest.mark.parametrize("form", BANDS)
def test_bands_give_their_colours(form):
    assert np.abs(np.asarray(decode(BANDS[form]()), int) - PLAIN).max() <= 1


def test_dicom_is_told_by_its_content_and_its_faults_are_named(tmp_path):
    (tmp_path / "IM0001").write_bytes(INSTRUMENTS["dicom ct"]())
    assert content.picture(open_images(tmp_path).items[0]).size == (256, 32)
    for raw in (bytes(128) + b"DICM" + bytes(64), INSTRUMENTS["dicom ct"]()[:2000]):
        with pytest.raises(UserError, match="DICOM"):
            decode(raw)


def test_a_heic_photo_is_not_judged_by_its_thumbnail():
    stream = io.BytesIO()
    pillow_heif.from_pillow(Image.fromarray(scene(256, 192))).save(stream, thumbnails=[64])
    assert decode(stream.getvalue(), at_least=32).size == (256, 192)


def test_a_large_16_bit_png_needs_little_more_than_its_samples():
    values = np.broadcast_to(np.arange(4000, dtype=np.uint16)[:, None], (3000, 4000, 3)).copy()
    raw = imagecodecs.png_encode(values, level=1)
    tracemalloc.start()
    decode(raw)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * values.nbytes


def test_too_little_memory_is_not_called_damage(monkeypatch):
    monkeypatch.setattr(deep, "to_8_bit", lambda *arguments: np.empty(10**15, np.uint8))
    with pytest.raises(UserError, match=r"^too little memory"):
        decode(tiff(WIDE[..., 0]))
