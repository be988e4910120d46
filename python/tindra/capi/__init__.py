"""Only what code written for onnxruntime imports from its package of this name."""
