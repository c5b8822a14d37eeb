"""The vector unit's architectural state."""

from typing import Any, final

from mypy_extensions import i64

from coralsim.isa.vtype import VILL


@final
class VectorState:
    def __init__(self) -> None:
        self.vl: i64 = 0
        self.vtype: i64 = VILL
        self.vstart: i64 = 0
        self.vxrm: i64 = 0
        self.vxsat: i64 = 0

    def save(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("vl", "vtype", "vstart", "vxrm", "vxsat")}

    def restore(self, saved: dict[str, Any]) -> None:
        for name, value in saved.items():
            setattr(self, name, value)
