"""Checks of the numbers that users pass."""

import operator
from typing import Any

from tindra.errors import InvalidArgumentError


def whole_number(name: str, value: Any, lowest: int = 0, highest: int = 2**63 - 1) -> int:
    if not hasattr(value, "__index__") or not lowest <= value <= highest:
        raise InvalidArgumentError(f"{name} must be a whole number from {lowest} to {highest}, not {value!r}")
    return operator.index(value)


def real_number(name: str, value: Any) -> float:
    if not hasattr(value, "__float__"):
        raise InvalidArgumentError(f"{name} must be a number, not {value!r}")
    return float(value)
