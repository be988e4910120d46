"""tindra.Decoder."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tindra import _native
from tindra._arguments import ModelLike
from tindra._numbers import whole_number
from tindra._options import SessionOptions
from tindra._session import InferenceSession
from tindra.errors import InvalidArgumentError

_MOST_TOKENS = 2**31 - 1


def _as_array(name: str, values: ArrayLike) -> NDArray[Any]:
    try:
        return np.asarray(values)
    except ValueError as error:
        raise InvalidArgumentError(f"the rows of the {name} differ in length. Pad them on the left") from error


class Decoder:
    """Runs a language model token by token, and owns its cache. A call that fails leaves it as it was.

    One thread may use it at a time. Any number of Decoders may share a session, and so its weights.
    """

    def __init__(
        self,
        model: ModelLike | InferenceSession,
        options: SessionOptions | None = None,
        *,
        inputs: Mapping[str, Any] | None = None,
        capacity: int | None = None,
        chunk: int = 256,
    ) -> None:
        """`inputs` are those that are the same in every run, such as an encoder's states. `capacity` is the most tokens
        that the cache may hold, and `chunk` the most that go into one run."""
        most = 0 if capacity is None else whole_number("capacity", capacity, 1, _MOST_TOKENS)
        chunk = whole_number("chunk", chunk, 1, _MOST_TOKENS)
        if isinstance(model, InferenceSession) and options is not None:
            raise InvalidArgumentError("an open session already has its options")
        self.session = model if isinstance(model, InferenceSession) else InferenceSession(model, options)
        self._decoder = _native.Decoder.open(self.session._session, most, chunk)
        self.reset(inputs)

    def feed(
        self, tokens: ArrayLike, mask: ArrayLike | None = None, *, logits: Literal["last", "all"] | int = "last"
    ) -> NDArray[np.float32]:
        """Appends one token id, a sequence of them, or a batch of sequences, and returns the logits of the next token.

        The result has the shape [vocabulary], or [batch, vocabulary] for a batch. `logits="all"` gives those after
        every token and `logits=N` those after the last N, along one more axis before the vocabulary. No others are
        computed. `mask` has the shape of `tokens`, with 0 for padding, which must come before a row's tokens.
        """
        ids, marks = _as_array("tokens", tokens), None if mask is None else _as_array("mask", mask)
        is_batch = ids.ndim > 1
        if not is_batch:
            ids, marks = ids.reshape(1, -1), None if marks is None else np.atleast_2d(marks)
        if isinstance(logits, str) and logits not in ("last", "all"):
            raise InvalidArgumentError(f"logits must be 'last', 'all' or a number, not {logits!r}")
        wanted = 1 if logits == "last" else ids.shape[1] if logits == "all" else whole_number("logits", logits)
        length = self._decoder.length
        try:
            result = self._decoder.feed(ids, marks, wanted)
            if result is None:
                result = np.empty((len(ids), 0, self.vocabulary or 0), np.float32)
            result = result[:, 0] if logits == "last" else result
            return result if is_batch else result[0]
        except KeyboardInterrupt:
            # Python raises it here if Ctrl-C came too late for the engine to notice.
            self._decoder.rewind(length)
            raise

    def rewind(self, length: int) -> None:
        """Forgets the tokens after the first `length`."""
        self._decoder.rewind(whole_number("length", length))

    def reset(self, inputs: Mapping[str, Any] | None = None) -> None:
        """Forgets every token, and gives back the cache's memory. `inputs` replace those given before."""
        if inputs is not None and not isinstance(inputs, Mapping):
            raise InvalidArgumentError(f"inputs must map names to arrays, but is {type(inputs).__name__}")
        self._decoder.reset(None if inputs is None else dict(inputs))

    def fork(self) -> "Decoder":
        """A Decoder with the same tokens so far, which goes its own way from here."""
        other = object.__new__(type(self))
        vars(other).update(vars(self), _decoder=self._decoder.fork())
        return other

    __copy__ = fork

    @property
    def length(self) -> int:
        """How many tokens each row of the cache holds, padding included."""
        return self._decoder.length

    @property
    def capacity(self) -> int | None:
        return self._decoder.capacity

    @property
    def vocabulary(self) -> int | None:
        """How many token ids there are, if the model tells."""
        return self._decoder.vocabulary

    @property
    def cache_bytes(self) -> int:
        """The memory that the tokens so far take."""
        return self._decoder.cache_bytes

    @property
    def appends_in_place(self) -> bool:
        """False if the engine does not recognise some of the model's attention, so that each run copies that cache."""
        return self._decoder.appends_in_place
