"""The classes that onnxruntime defines in Python."""

from tindra._session import InferenceSession
from tindra._values import IOBinding, OrtValue

Session = InferenceSession

__all__ = ["IOBinding", "InferenceSession", "OrtValue", "Session"]
