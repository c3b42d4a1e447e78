import base64
import io

import numpy as np
import pytest
from PIL import Image

from jitney.bodies.images import open_image
from jitney.errors import ServingError

GREY = np.arange(12, dtype=np.uint8).reshape(3, 4) * 20
CLEAN = Image.fromarray(GREY).convert("RGB")


def saved(image, kind="PNG", **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def sideways():
    exif = Image.Exif()
    exif[0x0112] = 6
    return saved(CLEAN.transpose(Image.Transpose.ROTATE_90), exif=exif)


VARIANTS = {
    "grey": saved(CLEAN.convert("L")),
    "sixteen bits": saved(Image.fromarray(GREY.astype(np.uint16) * 257)),
    "alpha": saved(CLEAN.convert("RGBA")),
    "grey with alpha": saved(CLEAN.convert("LA")),
    "palette": saved(CLEAN.quantize(), "GIF"),
    "cmyk": saved(CLEAN.convert("CMYK"), "TIFF"),
    "rotated": sideways(),
    "base64": base64.b64encode(saved(CLEAN)).decode(),
    "base64 in lines": base64.encodebytes(saved(CLEAN)),
    "base64 for urls": base64.urlsafe_b64encode(saved(CLEAN)).decode().rstrip("="),
    "data url": "data:image/png;base64," + base64.b64encode(saved(CLEAN)).decode(),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_form_of_an_image_gives_the_same_pixels(variant):
    assert np.array_equal(open_image(VARIANTS[variant]), CLEAN)


def test_what_is_transparent_is_white():
    assert open_image(saved(Image.new("RGBA", (1, 1), (0, 0, 0, 0)))).getpixel((0, 0)) == (255, 255, 255)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not an image"),
        ("hello", "not an image"),
        (saved(Image.effect_noise((99, 99), 50), "JPEG")[:900], "damaged"),
        (saved(Image.new("1", (10_000, 10_000))), "over 80 megapixels"),
        (saved(Image.new("1", (1, 9000))), "times as long"),
    ],
    ids=range(5),
)
def test_what_is_no_usable_image_is_bad_input(content, message):
    with pytest.raises(ServingError, match=message) as caught:
        open_image(content)
    assert caught.value.status == 400
