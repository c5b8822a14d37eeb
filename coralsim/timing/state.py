"""What the model's state is made of."""

from typing import Final

EMPTY: Final = -1
