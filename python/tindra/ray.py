"""Batch inference on Ray Data. It needs `pip install "tindra[ray]"`.

dataset.map_batches(Predictor, fn_constructor_args=[model], compute=ray.data.ActorPoolStrategy(size=4), num_cpus=2)
"""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
import ray
from numpy.typing import NDArray

from tindra._arguments import ModelLike
from tindra._options import SessionOptions
from tindra._session import InferenceSession
from tindra.errors import InvalidArgumentError

__all__ = ["Predictor"]

Batch = Mapping[str, NDArray[Any]]


def _column(values: list[Any]) -> NDArray[Any]:
    if all(value is not None for value in values) and len({np.shape(value) for value in values}) == 1:
        return np.array(values)
    column = np.empty(len(values), object)
    for index, value in enumerate(values):
        column[index] = value
    return column


class Predictor:
    """Opens the model once in each worker, on as many threads as Ray gave that worker CPUs.

    Columns named as the model's inputs are fed to it and replaced by its outputs, and the others are kept. The column
    "error" is "" for a row that worked. A row that failed has the reason there, and None for its outputs.
    Override `predict` to read, prepare or write items.
    """

    def __init__(self, model: ModelLike, options: SessionOptions | None = None) -> None:
        options = SessionOptions() if options is None else copy.copy(options)
        if options.intra_op_num_threads in (0, -1):
            options.intra_op_num_threads = max(int(ray.get_runtime_context().get_assigned_resources().get("CPU", 1)), 1)
        self.session = InferenceSession(model, options)
        self._inputs = [port.name for port in self.session.get_inputs() + self.session.get_overridable_initializers()]
        self.columns = [port.name for port in self.session.get_outputs()]
        """The columns that `predict` returns."""

    def predict(self, batch: Batch) -> Mapping[str, Any]:
        """A value for each row in each new column. If it raises, it is called again on each row alone."""
        # Ray gives a column of arrays as objects if any row of the block has another shape.
        given = {name: batch[name] for name in self._inputs if name in batch}
        feed = {name: np.stack(list(rows)) if rows.dtype == object else rows for name, rows in given.items()}
        return dict(zip(self.columns, self.session.run(None, feed), strict=True))

    def _predict_or_explain(self, batch: Batch) -> dict[str, list[Any]]:
        rows = len(next(iter(batch.values())))
        try:
            results = self.predict(batch)
            for name in self.columns:
                if len(results[name]) != rows:
                    raise InvalidArgumentError(f"{name!r} has {len(results[name])} values for a batch of {rows} rows")
            return {**{name: list(results[name]) for name in self.columns}, "error": [""] * rows}
        except Exception as error:
            if rows == 1:
                return {**{name: [None] for name in self.columns}, "error": [f"{type(error).__name__}: {error}"]}
        alone = [
            self._predict_or_explain({name: column[i : i + 1] for name, column in batch.items()}) for i in range(rows)
        ]
        return {name: [value for row in alone for value in row[name]] for name in [*self.columns, "error"]}

    def __call__(self, batch: Batch) -> dict[str, NDArray[Any]]:
        kept = {name: column for name, column in batch.items() if name not in self._inputs}
        results = self._predict_or_explain(batch)
        if "error" in batch:  # An earlier stage's reason comes first.
            results["error"] = [earlier or own for earlier, own in zip(batch["error"], results["error"], strict=True)]
        return kept | {name: _column(values) for name, values in results.items()}
