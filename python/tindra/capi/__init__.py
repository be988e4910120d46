"""Only what code written for onnxruntime imports from its package of this name."""

from tindra.capi import onnxruntime_pybind11_state

__all__ = ["onnxruntime_pybind11_state"]
