"""What Tindra raises. Each error's message names the cause, where it happened and, if one is known, the remedy."""


class Error(RuntimeError):
    """The base of all the others."""


class InvalidArgumentError(Error, ValueError):
    """A wrong call: an option, or an input's name, type or shape."""


class FileAccessError(Error, OSError):
    """A file is missing, or cannot be read or written."""


class InvalidFileError(Error):
    """A file is damaged, or is not what it should be."""


class InvalidModelError(Error):
    """The model breaks ONNX's rules."""


class UnsupportedError(Error, NotImplementedError):
    """Valid, but Tindra does not implement it."""


class LimitExceededError(Error):
    """Beyond a stated limit, or out of memory."""


class RunFailedError(Error):
    """A node cannot work on the shapes or values that reached it."""


class CancelledError(Error):
    """RunOptions.terminate is set."""


class ModelsDifferError(Error):
    """A rewritten model gives other results than the original, and so was not written."""


class InternalError(Error):
    """A bug in Tindra."""


# By the engine's ErrorCode.
_BY_CODE: dict[int, type[Error]] = {
    1: InvalidArgumentError,
    2: FileAccessError,
    3: InvalidFileError,
    4: InvalidModelError,
    5: UnsupportedError,
    6: LimitExceededError,
    7: RunFailedError,
    8: CancelledError,
    9: InternalError,
}
