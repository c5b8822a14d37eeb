"""Pictures and sounds, as the arrays that a model takes."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from coralsim.compiler.graph import Array, Shape
from coralsim.errors import CoralsimError
from coralsim.network.ends import End

Range = tuple[float, float]

MOST_BYTES = 2 << 30
# Pillow knows more, but has other programs read some of them.
_PICTURE_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "PPM", "TIFF", "WEBP")
_PICTURES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".ppm", ".pgm", ".pbm", ".tif", ".tiff", ".webp")
_SOUNDS = (".wav", ".flac")
_MODES = {1: "L", 3: "RGB"}


class Media(NamedTuple):
    """`array` has a leading axis of calls. `remark` says what was done to the files."""

    array: Array
    files: Sequence[Path]
    remark: str


def is_media(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in _PICTURES + _SOUNDS


def read_media(path: str | os.PathLike[str], end: End, span: Range | None = None) -> Media:
    """A picture, a sound, or a folder of either, in the order of their paths.

    `span` has the real numbers for black and white, or for the lowest and the highest sample.
    """
    path = Path(path)
    if end.dtype.kind == "b":
        raise CoralsimError(f"the input {end.name!r} is bool, so it takes no picture and no sound")
    files, others = _files_in(path) if path.is_dir() else ([path], 0)
    if len({each.suffix.lower() in _SOUNDS for each in files}) != 1:
        raise CoralsimError(f"{path} has {'both pictures and sounds' if files else 'no picture and no sound'} in it")
    _require_room(len(files) * int(np.prod(end.shape)) * end.dtype.itemsize, path)
    if files[0].suffix.lower() in _SOUNDS:
        array, remark = _sounds(files, end, span, is_stream=not path.is_dir())
    else:
        array, remark = _pictures(files, end, span)
    return Media(array, files, remark + f"; {others:,} other files were passed over" * bool(others))


def _files_in(folder: Path) -> tuple[list[Path], int]:
    """The pictures and sounds in a folder, and the number of its files that are of other kinds."""
    found = sorted(each for each in folder.rglob("*") if each.is_file())
    shown = [each for each in found if not any(part[0] == "." for part in each.relative_to(folder).parts)]
    files = [each for each in shown if is_media(each)]
    return files, len(shown) - len(files)


def _require_room(nbytes: int, path: Path) -> None:
    if nbytes > MOST_BYTES:
        raise CoralsimError(f"{path} makes {nbytes:,} bytes of input, and the limit is {MOST_BYTES >> 30} GiB")


def _mapped(shares: Array, end: End, span: Range | None) -> Array:
    """Map shares of 0 to 1 onto the input's values. With no `span`, they cover all the values of its type."""
    if span:
        return end.quantized(span[0] + shares * (span[1] - span[0]))
    limits = np.iinfo(end.dtype)
    return np.asarray(np.clip(np.floor(shares * 2**limits.bits) + limits.min, limits.min, limits.max), end.dtype)


def _described(end: End, span: Range | None) -> str:
    if span:
        return f"{span[0]:g} to {span[1]:g}"
    limits = np.iinfo(end.dtype)
    low, high = end.real(np.array([limits.min, limits.max]))
    return f"all of {end.dtype}" + f", which is {low:.3g} to {high:.3g}" * bool(end.scale)


def _picture_shape(end: End) -> tuple[int, int, int, bool]:
    """Its height, width and channels, and whether the channels come first."""
    shape: Shape = end.shape[1:] if len(end.shape) > 2 and end.shape[0] == 1 else end.shape
    if len(shape) == 3 and shape[2] in _MODES:
        return shape[0], shape[1], shape[2], False
    if len(shape) == 3 and shape[0] in _MODES:
        return shape[1], shape[2], shape[0], True
    if len(shape) == 2 and min(shape) > 1:
        return shape[0], shape[1], 1, False
    raise CoralsimError(f"the input {end.name!r} has the shape {end.shape}, which is not that of one picture")


def _pictures(files: Sequence[Path], end: End, span: Range | None) -> tuple[Array, str]:
    from PIL import Image, ImageOps

    height, width, channels, are_planes = _picture_shape(end)
    span = span or (None if end.dtype.itemsize == 1 else (0, 1))
    array = np.empty((len(files), *end.shape), end.dtype)
    for index, path in enumerate(files):
        try:
            with Image.open(path, formats=_PICTURE_FORMATS) as stored:
                picture = ImageOps.exif_transpose(stored)
                if picture.mode.startswith("I"):
                    picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
                ground = Image.new("RGBA", picture.size, "white")
                picture = Image.alpha_composite(ground, picture.convert("RGBA")).convert(_MODES[channels])
        # Pillow lets errors of many types through.
        except Exception as error:
            raise CoralsimError(f"cannot read the picture {path}: {getattr(error, 'strerror', 0) or error}") from None
        pixels = np.atleast_3d(np.asarray(picture.resize((width, height), Image.Resampling.BILINEAR))) / 255
        array[index] = _mapped(pixels.transpose(2, 0, 1) if are_planes else pixels, end, span).reshape(end.shape)
    count = f"{len(files):,} pictures" if len(files) > 1 else "1 picture"
    kind = "RGB" if channels == 3 else "grey"
    return array, f"{count}, resized to {width} x {height} {kind}, with black to white as {_described(end, span)}"


def _sounds(files: Sequence[Path], end: End, span: Range | None, is_stream: bool) -> tuple[Array, str]:
    """A stream is cut into calls. Otherwise each file is one call."""
    import soundfile

    length = max(end.shape, default=1)
    if length != np.prod(end.shape):
        raise CoralsimError(
            f"the input {end.name!r} has the shape {end.shape}, so it takes features and not samples; "
            "compute them as you did for training, and give them as a .npy file"
        )
    span = span or ((-1, 1) if end.dtype.kind == "f" else None)
    calls, rates = [], set()
    for path in files:
        try:
            with path.open("rb") as stream, soundfile.SoundFile(stream) as sound:
                _require_room(8 * sound.frames * sound.channels, path)
                samples = sound.read(-1 if is_stream else length, always_2d=True).mean(1)
                rates.add(sound.samplerate)
        except (OSError, soundfile.LibsndfileError) as error:
            cause = error.strerror if isinstance(error, OSError) else error.error_string
            raise CoralsimError(f"cannot read the sound {path}: {cause}") from None
        if not samples.size:
            raise CoralsimError(f"{path} has no samples")
        shares = (np.pad(samples, (0, -samples.size % length)) + 1) / 2
        calls.append(_mapped(shares, end, span).reshape(-1, *end.shape))
    if len(rates) > 1:
        raise CoralsimError(f"the sounds have different rates, {min(rates):,} and {max(rates):,} Hz: resample them")
    array = np.concatenate(calls)
    cut = f"{len(array):,} calls of {length:,} samples" if is_stream else f"the first {length:,} samples of each file"
    return array, f"{cut}, in mono at the file's {rates.pop():,} Hz, with full scale as {_described(end, span)}"
