"""The declaration of a kernel, which the compiler may then take for the layers of a network."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from coralsim.hardware.declarations import declare_for

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True, eq=False)
class Offer:
    name: str
    function: Callable[..., Any]


def kernel(function: Function) -> Function:
    """The function is given a layer and the target, and gives a `Stage` for each way in which it can compute that."""
    declare_for(function, Offer(function.__name__, function), sys._getframe(1).f_globals)
    return function
