"""The folders that ship with coralsim."""

from pathlib import Path

_PACKAGE = Path(__file__).absolute().parent
# A wheel has them inside the package (setup.py copies them there), and a checkout beside it.
_HOME = _PACKAGE if (_PACKAGE / "firmware").is_dir() else _PACKAGE.parent

FIRMWARE = _HOME / "firmware"
ASSEMBLY_EXAMPLES = _HOME / "asm"
