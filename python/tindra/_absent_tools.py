"""onnxruntime's quantiser and optimiser where onnxruntime is not installed.

Libraries import these at the top of files that also run models. So every name imports, and using one is an error.
"""

from importlib.abc import Loader
from types import ModuleType
from typing import Any, NoReturn

from tindra.errors import UnsupportedError


class _Absent(type):
    """Each name is a class, as libraries derive from some and annotate with others. So is QuantType.QInt8."""

    def __getattr__(cls, name: str) -> "_Absent":
        return _add_absent(cls, f"{cls.__module__}.{cls.__name__}", name)

    def _refuse(cls, *arguments: object, **keywords: object) -> NoReturn:
        absent = next(base for base in cls.__mro__ if base.__bases__ == (object,) and isinstance(base, _Absent))
        raise UnsupportedError(
            f"{absent.__module__}.{absent.__name__} is one of onnxruntime's own tools, and onnxruntime is not "
            "installed. Run `pip install onnxruntime`, or use tindra.quantize or tindra.optimize"
        )

    __call__ = __iter__ = __getitem__ = _refuse


def _add_absent(owner: Any, owner_name: str, name: str) -> _Absent:
    # Python and its tools probe for private names, and must not find them.
    if name.startswith("_"):
        raise AttributeError(f"{owner_name} has no attribute {name!r}")
    absent = _Absent(name, (), {"__module__": owner_name})
    setattr(owner, name, absent)
    return absent


class AbsentToolLoader(Loader):
    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = lambda name: _add_absent(module, module.__name__, name)
