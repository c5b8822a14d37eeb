"""Finds the model in a file, or says what else the file is."""

import re

from coralsim.errors import CoralsimError

_CONVERT = "this is {}. Convert it to a .tflite file with {}, as docs/networks.md shows under 'Other formats'"
_KERAS = _CONVERT.format("a Keras model", "tf.lite.TFLiteConverter")
_PYTORCH = _CONVERT.format("a PyTorch model", "litert-torch")
# Each is matched at the start of the file.
_FOREIGN = {
    rb"\Z": "the file is empty",
    rb"version https://git-lfs": "this is a Git LFS pointer, not the model: fetch that with `git lfs pull`",
    rb"\x7fELF": "this is an ELF program, not a model: `coralsim run` takes it",
    rb"\x89HDF": _KERAS,
    rb"PK\x03\x04.{26}(metadata|config)\.json": _KERAS,
    rb"PK\x03\x04.{26}[^/]*/(data[./]|archive_format|serialized_|version)": _PYTORCH,
    rb"\x80\x02\x8a\x0a|....ET\d\d": _PYTORCH,
    rb"PK\x03\x04|\x1f\x8b|\xfd7zXZ|BZh|7z\xbc\xaf|.{257}ustar": "this is an archive: unpack the .tflite file in it",
    rb"\x08\x01\x12[\x80-\xff]": _CONVERT.format("a TensorFlow SavedModel", "tf.lite.TFLiteConverter"),
    rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]|....ORTM": _CONVERT.format("an ONNX model", "onnx2tf"),
    rb'.{8}\{"|GGUF': "this file holds only weights. `coralsim generate` takes the folder of a language model",
    rb"\s*(?i:<!doctype html|<html)": "this is a web page, not the model: download the raw file",
}
# Comments, and the preprocessor's lines, which may choose between two ways to open the array.
_IGNORED = re.compile(rb"//[^\r\n]*|/\*.*?(?:\*/|\Z)|#[ \t]*(?:if|el|endif)[^\r\n]*", re.DOTALL)
_ARRAY = re.compile(rb"\{([^{}]{16,}+)\}")


def flatbuffer_in(content: bytes) -> bytes:
    """The file itself, or the bytes of its C array."""
    if _is_model(content):
        return content
    for pattern, message in _FOREIGN.items():
        if re.match(pattern, content, re.DOTALL):
            raise CoralsimError(message)
    # An array is all ASCII, so without its zeros a file in UTF-16 reads like any other.
    arrays = _ARRAY.findall(_IGNORED.sub(b"", content.replace(b"\0", b"")))
    models = [_bytes_of(each) for each in arrays if _starts_as_model(each)]
    if len(models) > 1:
        raise CoralsimError(f"the file holds {len(models)} models as C arrays: give a file with only one")
    if not models:
        raise CoralsimError("this is neither a TensorFlow Lite model, which has the mark TFL3, nor a C array of one")
    return models[0]


def _is_model(content: bytes) -> bool:
    return content[4:8] == b"TFL3"


def _starts_as_model(array: bytes) -> bool:
    try:
        return _is_model(_bytes_of(b",".join(array.split(b",", 8)[:8])))
    except CoralsimError:
        return False


def _bytes_of(array: bytes) -> bytes:
    items = array.replace(b"\\", b"").rstrip().removesuffix(b",").split(b",")
    values = {}
    for item in set(items):
        try:
            values[item] = range(256)[int(item.rstrip().rstrip(b"uU"), 0)]
        except (ValueError, IndexError):
            raise CoralsimError(
                f"its C array holds {item.strip()[:20].decode('latin-1')!r}, which is no byte"
            ) from None
    return bytes(map(values.__getitem__, items))
