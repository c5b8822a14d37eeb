"""Windows that slide over an image, for convolutions and pools."""

from typing import NamedTuple

from tflite import Padding

from coralsim.compiler.graph import Draft, Tensor
from coralsim.network.operators.node import Node
from coralsim.network.operators.values import require

_WIDEST = 32767


class Slide(NamedTuple):
    """A window along one axis, with the padding before and after."""

    taps: int
    stride: int
    dilation: int
    before: int
    after: int


def slides(node: Node, lengths: tuple[int, ...], taps: tuple[int, ...]) -> list[Slide]:
    """Along rows, and along columns."""
    require(node.option("Padding") in (Padding.SAME, Padding.VALID), "its padding is neither SAME nor VALID")
    found = []
    for axis, length, count in zip("HW", lengths, taps, strict=True):
        stride, dilation = node.option(f"Stride{axis}"), node.option(f"Dilation{axis}Factor", 1)
        span = (count - 1) * dilation + 1
        require(
            all(1 <= each <= _WIDEST for each in (count, stride, dilation, span)),
            f"its window of {count}, stride of {stride} and dilation of {dilation} must span from 1 to {_WIDEST}",
        )
        last = (length - (1 if node.option("Padding") == Padding.SAME else span)) // stride
        require(last >= 0, f"its window spans {span}, and its input only {length}")
        beyond = max(last * stride + span - length, 0)
        found.append(Slide(count, stride, dilation, beyond // 2, beyond - beyond // 2))
    return found


def padded(draft: Draft, image: Tensor, along: list[Slide], fill: float) -> Tensor:
    """The padded image, with each pixel's channels side by side, as vectors want them."""
    image = draft.pad(image, [(0, 0), *((each.before, each.after) for each in along), (0, 0)], fill)
    return image if image.shape[3] == 1 or image.strides[3] == 1 else draft.copy(image)


def windows(image: Tensor, along: list[Slide]) -> Tensor:
    """A view of a padded image by batch, row, column and channel, and then by a window's rows and columns."""
    for axis, each in enumerate(along, 1):
        image = image.windows(axis, each.taps, each.stride, each.dilation)
    return image
