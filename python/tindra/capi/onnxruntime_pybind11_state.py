"""Tindra's errors under the names that onnxruntime's have."""

from tindra import errors

Fail = errors.Error
InvalidArgument = errors.InvalidArgumentError
InvalidGraph = errors.InvalidModelError
InvalidProtobuf = errors.InvalidFileError
NoSuchFile = errors.FileAccessError
NotImplemented = errors.UnsupportedError
RuntimeException = errors.RunFailedError
