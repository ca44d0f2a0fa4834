"""Image files → pixels of one size."""

import io
import math
import warnings
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from functools import cache, partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from deepswarm_tf.errors import DataError
from deepswarm_tf.processes import exit_with_parent
from deepswarm_tf.sources.decoding import Decoded, in_batches, processes
from deepswarm_tf.sources.media import HEIC
from deepswarm_tf.wording import counted, some

if TYPE_CHECKING:
    from PIL.Image import Image

_GREY_MODES = ("1", "L", "LA", "I", "I;16", "I;16B", "I;16L", "F")
_WIDTH, _HEIGHT, _BITS, _ORIENTATION = 0x0100, 0x0101, 0x0102, 0x0112  # TIFF and EXIF tags
_PROBED_FILES = 256
# (budget in seconds, side): a short run is better spent on more steps than on more pixels.
_SIDES = ((120, 48), (900, 64), (3600, 96))
_LARGEST_SIDE = 128
# (seconds of the budget for each file, side): a pretrained backbone reads each file only a few times.
_BACKBONE_SIDES = ((0.04, 224), (0.015, 168), (0.003, 112))
_MOST_PIXELS = 500_000_000  # 2 GB once decoded; the largest cameras give 400 million
_NEARLY = 0.95  # of the size that is wanted: enlarging by so little cannot be seen
_TOO_LARGE = "too many pixels to decode; scale it down"

_Result = TypeVar("_Result")


class WhiteLevels(NamedTuple):
    """The value of white in 32-bit files, which unlike 8 and 16 bits have no customary one."""

    integer: int = 255
    floating: int = 1


class _Header(NamedTuple):
    size: tuple[int, int]  # upright height and width
    mode: str
    is_32_bit: bool


def _require_decoders(paths: Sequence[str]) -> None:
    heic = next((path for path in paths if path.lower().endswith(HEIC)), None)
    if heic and not find_spec("pillow_heif"):
        raise DataError(f"{heic} is a HEIC photo. To read those: pip install pillow-heif")


@cache
def _pillow() -> Any:
    from PIL import Image

    if find_spec("pillow_heif"):
        import pillow_heif

        pillow_heif.register_heif_opener()
    return Image


def _raise_pixel_limit(parent_pid: int) -> None:
    exit_with_parent(parent_pid)
    pillow = _pillow()
    pillow.MAX_IMAGE_PIXELS = _MOST_PIXELS // 2  # Pillow warns above its limit, and refuses above twice that
    warnings.simplefilter("ignore", pillow.DecompressionBombWarning)


def _retry_large(work: Callable[[Sequence[str]], _Result], paths: Sequence[str]) -> _Result | None:
    """Pillow's limit on pixels is global, so it is raised only in a process of our own. None if that one dies."""
    with processes(1, _raise_pixel_limit) as pool:
        try:
            return pool.submit(work, paths).result()
        except BrokenExecutor:
            return None


def _cause(error: Exception) -> str:
    pillow = _pillow()
    if isinstance(error, pillow.DecompressionBombError | pillow.DecompressionBombWarning):
        return _TOO_LARGE
    if isinstance(error, pillow.UnidentifiedImageError):
        return "not an image"
    return getattr(error, "strerror", None) or str(error)


def _is_deep(mode: str) -> bool:
    return mode.startswith(("I", "F"))


def _is_32_bit(image: Any) -> bool:
    # Pillow also opens 16-bit PGM and signed 16-bit TIFF files as mode I.
    return image.mode == "F" or (image.mode == "I" and image.format == "TIFF" and image.tag_v2[_BITS][0] == 32)


def _upright_size(image: Any) -> tuple[int, int]:
    # Whether a TIFF's `size` is already turned depends on Pillow's version; its tags never are.
    width, height = (image.tag_v2[_WIDTH], image.tag_v2[_HEIGHT]) if image.format == "TIFF" else image.size
    return (width, height) if image.getexif().get(_ORIENTATION) in (5, 6, 7, 8) else (height, width)


def _read_headers(paths: Sequence[str]) -> tuple[list[_Header], list[str]]:
    """The headers, and the files that are over Pillow's limit on pixels."""
    headers, large = [], []
    for path in paths:
        try:
            with _pillow().open(path) as image:
                headers.append(_Header(_upright_size(image), image.mode, _is_32_bit(image)))
        except Exception as error:  # named later, when it fails to decode
            if _cause(error) == _TOO_LARGE:
                large.append(path)
    return headers, large


def _headers(paths: Sequence[str]) -> list[_Header]:
    """Those of files spread over `paths`."""
    _require_decoders(paths)
    headers, large = _read_headers(paths[:: max(1, len(paths) // _PROBED_FILES)])
    if large and (retried := _retry_large(_read_headers, large)):
        headers += retried[0]
    return headers


def choose_dtype(paths: Sequence[str]) -> str:
    """Instruments often fill only the low 10 or 12 of 16 bits, of which uint8 would keep 4 or 16 shades."""
    return "float32" if any(_is_deep(header.mode) for header in _headers(paths)) else "uint8"


def choose_white_levels(paths: Sequence[str]) -> WhiteLevels:
    """The smallest usual scales that hold all the 32-bit files. One scale for all keeps a dark image dark."""
    headers = _headers(paths)
    peaks: dict[str, float] = {}
    for path in paths if any(header.is_32_bit for header in headers) else ():
        try:
            with open(path, "rb") as file, _pillow().open(file) as image:
                if _is_32_bit(image) and (values := np.asarray(image)).min() >= 0 and values.max() <= 65535:
                    peaks[image.mode] = max(peaks.get(image.mode, 0), values.max())
        except Exception:  # named later, when it fails to decode
            continue
    has_16_bit = any(_is_deep(header.mode) and not header.is_32_bit for header in headers)
    return WhiteLevels(
        next(level for level in (255, 65535) if peaks.get("I", 65535 if has_16_bit else 0) <= level),
        # Resampling or sharpening takes a 0 to 1 image a little past 1.
        next(level for level in (1, 2, 255, 65535) if peaks.get("F", 0) <= level),
    )


def choose_shape(
    paths: Sequence[str], side: int | None, seconds: float | None, for_backbones: bool = False
) -> tuple[int, int, int]:
    """Height, width and channels."""
    headers = _headers(paths)
    sizes = [header.size for header in headers]
    channels = 3 if any(header.mode not in _GREY_MODES for header in headers) else 1
    if side or not sizes:
        return side or 1, side or 1, channels
    seconds = seconds or 600
    affordable = next((side for budget, side in _SIDES if seconds <= budget), _LARGEST_SIDE)
    commonest, count = Counter(sizes).most_common(1)[0]
    height, width = commonest if 2 * count > len(sizes) else np.median(sizes, axis=0)
    if for_backbones:
        affordable = max([affordable, *(side for each, side in _BACKBONE_SIDES if seconds / len(paths) >= each)])
        if 2 * count <= len(sizes):  # the median proportions leave the narrowest borders
            area, ratio = np.median([(h * w, h / w) for h, w in sizes], axis=0)
            height, width = (area * ratio) ** 0.5, (area / ratio) ** 0.5
    else:
        long_side = np.median(np.max(sizes, axis=1))
        rarer_orientation = min(sum(w > h for h, w in sizes), sum(h > w for h, w in sizes)) / len(sizes)
        # A square holds both orientations. Unless it fits at full size, the commoner one pays for it in resolution.
        if rarer_orientation > (0.02 if long_side <= affordable else 0.2):
            height = width = long_side
    scale = min(1.0, affordable / (height * width) ** 0.5)
    return max(1, round(height * scale)), max(1, round(width * scale)), channels


def _opaque(image: "Image", levels: WhiteLevels) -> "Image":
    """The image as L, F or RGB from 0 to 255, with anything transparent laid over white."""
    pillow = _pillow()
    if _is_deep(image.mode):
        values = np.asarray(image, np.float32)
        white = levels.floating if image.mode == "F" else levels.integer if _is_32_bit(image) else 65535
        if not (values.min() >= 0 and values.max() <= white):
            raise ValueError(f"its values lie outside 0 to {white}; rescale it, or give such images as arrays")
        return pillow.fromarray(values * 255 / white)
    if image.has_transparency_data:
        image = pillow.alpha_composite(pillow.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


def _letterbox(image: "Image", size: tuple[int, int]) -> "Image":
    """The whole image, centred on the median colour of its border so that a plain background simply goes on."""
    scale = min(size[0] / image.width, size[1] / image.height)
    # ImageOps.pad would round the short side of a thin strip to nothing.
    image = image.resize((max(1, round(image.width * scale)), max(1, round(image.height * scale))))
    if image.size == size:
        return image
    pixels = np.asarray(image)
    border = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    canvas = _pillow().fromarray(np.full((*size[::-1], *pixels.shape[2:]), np.median(border, axis=0), pixels.dtype))
    canvas.paste(image, ((size[0] - image.width) // 2, (size[1] - image.height) // 2))
    return canvas


def _pixels(image: "Image", shape: tuple[int, ...], crop: bool, levels: WhiteLevels) -> np.ndarray:
    from PIL import ImageOps

    height, width, channels = shape
    # JPEG decodes at down to an eighth of its size.
    if height * width > _LARGEST_SIDE**2 and not crop:
        scale = _NEARLY * min(np.divide((height, width), _upright_size(image)))
        image.draft(None, (math.ceil(image.width * scale), math.ceil(image.height * scale)))
    elif min(image.size) >= 4 * max(height, width):
        image.draft(None, (2 * max(height, width),) * 2)
    ImageOps.exif_transpose(image, in_place=True)
    image = _opaque(image, levels)
    if image.size != (width, height):
        image = ImageOps.fit(image, (width, height)) if crop else _letterbox(image, (width, height))
    if image.mode == "F":
        return np.broadcast_to(np.asarray(image).clip(0, 255)[..., None], shape)
    mode = "L" if channels == 1 else "RGB"
    return np.frombuffer((image if image.mode == mode else image.convert(mode)).tobytes(), np.uint8).reshape(shape)


def _has_more_pages(image: "Image") -> bool:
    try:
        # The second picture in a camera's JPEG (MPO) is a preview or a depth map.
        return image.format != "MPO" and getattr(image, "is_animated", False)
    except Exception:  # a GIF that is damaged after its first frame
        return True


def decode_images(shape: tuple[int, ...], crop: bool, levels: WhiteLevels | None, paths: Sequence[str]) -> Decoded:
    _require_decoders(paths)
    levels = WhiteLevels(integer=65535) if crop else levels or WhiteLevels()
    pixels, digests, failures, multipage = [], [], {}, []
    for path in paths:
        try:
            with open(path, "rb") as file:
                content = file.read()
            image = _pillow().open(io.BytesIO(content))
            pixels.append(_pixels(image, shape, crop, levels))
        except Exception as error:  # Pillow's decoders raise many types for a damaged file
            failures[path] = _cause(error)
            continue
        digests.append(zlib.crc32(content))
        if _has_more_pages(image):
            multipage.append(path)
    stacked = np.array(pixels, None if pixels else np.uint8).reshape(-1, *shape)
    return Decoded(paths, stacked, digests, failures, multipage)


def decode(
    paths: Sequence[str], shape: tuple[int, ...], crop: bool = False, white_levels: WhiteLevels | None = None
) -> Iterator[Decoded]:
    """The files in order, batch by batch: upright, and fitted whole inside `shape`.

    Pixels run from 0 to 255. They are uint8, or float32 if any file of the batch has more than 8 bits.

    `crop` decodes as release 0.2.1 did, for its runs: images cover `shape` and are cropped about the centre, 32-bit
    integers count as 16-bit ones, and files over Pillow's limit on pixels are unreadable.
    """
    work = partial(decode_images, shape, crop, white_levels)
    for batch in in_batches(work, paths, shape):
        retry = not crop and _TOO_LARGE in batch.failures.values()
        yield (_retry_large(work, batch.paths) or batch) if retry else batch


def multipage_note(paths: Sequence[str]) -> str:
    return (
        f"Read only the first page or frame of {counted(len(paths), 'file')} (to use the others, save each as a "
        f"file of its own): {some(paths)}"
    )
