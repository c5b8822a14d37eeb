"""Indexing for the hottest paths. Compiled, it checks no bounds, so a mask or the table's own layout must."""

from librt.vecs import vec
from mypy_extensions import i64


def unchecked_item(items: vec[i64], index: i64) -> i64:
    return items[index]


def unchecked_set(items: vec[i64], index: i64, value: i64) -> None:
    items[index] = value
