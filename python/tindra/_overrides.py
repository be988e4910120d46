"""What SessionOptions can put in place of a model's own weights and sizes."""

import copy
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tindra import _native


@dataclass
class Overrides:
    initializers: dict[str, NDArray[Any]] = field(default_factory=dict)
    external_initializers: dict[str, NDArray[Any]] = field(default_factory=dict)
    external_files: dict[str, NDArray[np.uint8]] = field(default_factory=dict)
    external_folder: str = ""
    sizes_by_name: dict[str, int] = field(default_factory=dict)
    sizes_by_denotation: dict[str, int] = field(default_factory=dict)

    def __deepcopy__(self, memo: object) -> "Overrides":
        """Sessions copy their options, and must not copy a model's weights with them."""
        return Overrides(**{name: copy.copy(value) for name, value in vars(self).items()})

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def apply_to(self, source: _native.ModelSource) -> None:
        if self:  # Otherwise a compiled file can open in its prepared form.
            source.set_overrides(
                self.initializers,
                self.external_initializers,
                self.external_files,
                self.external_folder,
                self.sizes_by_name,
                self.sizes_by_denotation,
            )
