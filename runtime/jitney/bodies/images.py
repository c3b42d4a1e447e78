"""An image as people send it, as upright RGB."""

import base64
import binascii
import io
import re
import warnings

from PIL import Image, ImageOps, UnidentifiedImageError

from jitney.errors import bad_input, first_line

# Pillow knows more, but some of those run other programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "PPM")
_MOST_PIXELS = 80_000_000
# Resizing the short side to the model's would make a sliver enormous.
_MOST_ELONGATED = 200
_REMEDY = "send a JPEG, PNG or the like: its bytes, with curl's --data-binary and not -d, or in base64"


def open_image(content: bytes | str) -> Image.Image:
    data = _from_base64(content) or content
    try:
        with warnings.catch_warnings(action="ignore"):
            image = Image.open(io.BytesIO(data.encode() if isinstance(data, str) else data), formats=_FORMATS)
        width, height = image.size
        if width * height > _MOST_PIXELS or max(image.size) > _MOST_ELONGATED * min(image.size):
            raise Image.DecompressionBombError
        return _as_rgb(ImageOps.exif_transpose(image))
    except Image.DecompressionBombError:
        limits = f"{_MOST_PIXELS // 10**6} megapixels, or {_MOST_ELONGATED} times as long as it is wide"
        raise bad_input(f"the image is over {limits}; scale it down or crop it") from None
    except UnidentifiedImageError:
        raise bad_input(f"that is not an image, and the server opens no URL or path; {_REMEDY}") from None
    except Exception as error:  # Each decoder fails in its own way.
        raise bad_input(f"the image is damaged ({first_line(error)}); {_REMEDY}") from None


def _from_base64(content: bytes | str) -> bytes | None:
    """With or without a data URL's head, line breaks and padding, in either alphabet."""
    text = content.encode() if isinstance(content, str) else content
    found = re.fullmatch(rb"(?:data:[^,]*;base64,)?([-_+/=\w\s]+)", text)
    try:
        return base64.urlsafe_b64decode(found[1] + b"==") if found else None
    except binascii.Error:
        return None


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # Sixteen bits of grey, which `convert` would clip and not scale.
        image = image.convert("I").point(lambda value: value / 257 + 0.5).convert("L")
    if not image.has_transparency_data:
        return image.convert("RGB")
    # What is under a transparent pixel is not meant to be seen, and is often black.
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")
