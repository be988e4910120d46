"""A session as it is pickled: its prepared form, and for machines that cannot use that, where the model came from."""

import os
from dataclasses import dataclass

from tindra import _native
from tindra._arguments import ModelLike, model_content, model_source, session_options
from tindra._options import SessionOptions
from tindra.errors import FileAccessError


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_size, status.st_mtime_ns


@dataclass(frozen=True)
class Origin:
    model: str | bytes
    stamp: tuple[int, int] | None = None

    @staticmethod
    def of(model: ModelLike) -> "Origin":
        content = model_content(model)
        return (
            Origin(content)
            if isinstance(content, bytes)
            else Origin(os.path.abspath(content), _stamp(os.fspath(content)))
        )

    def open(self, options: SessionOptions, why: str) -> _native.Session:
        if isinstance(self.model, str) and _stamp(self.model) != self.stamp:
            raise FileAccessError(
                f"{why}, and {self.model!r} is no longer the file that it was opened from. "
                "Open it from bytes to keep the model itself"
            )
        return _native.Session.open(model_source(self.model, options), session_options(options))


@dataclass(frozen=True)
class Snapshot:
    key: str
    graph: bytes
    weights: bytes

    @staticmethod
    def of(session: _native.Session, options: _native.SessionOptions) -> "Snapshot":
        return Snapshot(_native.prepared_key(options), *session.prepared_form())

    def restore(self, origin: Origin, options: SessionOptions) -> _native.Session:
        native_options = session_options(options)
        if self.key != _native.prepared_key(native_options):
            return origin.open(options, "the session was pickled on another kind of processor or by another release")
        return _native.Session.from_prepared_form(self.graph, self.weights, native_options)
