"""tindra.replace_onnxruntime, and what makes `import onnxruntime.anything` work while Tindra stands in for it."""

import importlib.util
import sys
import warnings
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from tindra import _native

_NAME = "onnxruntime"

_API_VERSION = "1.32.0"
"""The release whose API Tindra follows. Libraries parse it and compare it with the oldest that they support."""

# Python code that rewrites or finds model files, and is no part of the engine.
_TOOLS = ("datasets", "quantization", "tools", "transformers")
_IO_BINDING_HELPER = f"{_NAME}.transformers.io_binding_helper"


def get_version_string() -> str:
    """The release of onnxruntime whose API Tindra follows. Tindra's own is `tindra.__version__`."""
    return _API_VERSION


def get_build_info() -> str:
    return f"Tindra {_native.version()}, with the API of onnxruntime {_API_VERSION}"


def is_replaced() -> bool:
    return getattr(sys.modules.get(_NAME), "get_build_info", None) is get_build_info


def _packages_that_hold(module: ModuleType) -> list[str]:
    held = {id(module), id(getattr(module, "InferenceSession", module))}
    holders = {
        name.partition(".")[0]
        for name, each in sys.modules.copy().items()
        if isinstance(each, ModuleType) and not held.isdisjoint(map(id, list(vars(each).values())))
    }
    return sorted(holders - {_NAME})


def _stand_in() -> ModuleType:
    """Tindra's names under onnxruntime's name and version."""
    package = sys.modules["tindra"]
    spec = ModuleSpec(_NAME, None, origin=package.__file__)
    spec.submodule_search_locations, spec.has_location = list(package.__path__), True
    module = importlib.util.module_from_spec(spec)
    vars(module).update({name: getattr(package, name) for name in package.__all__}, __version__=_API_VERSION)
    return module


def replace_onnxruntime() -> None:
    """Makes `import onnxruntime` give Tindra in this process, whether or not onnxruntime is installed.

    Call it before importing the library that uses onnxruntime. Code that has imported the real one keeps it, and a
    RuntimeWarning names that code. A second call changes nothing.
    """
    if not is_replaced() and (real := sys.modules.get(_NAME)) and (holders := _packages_that_hold(real)):
        warnings.warn(
            f"onnxruntime was already imported by {', '.join(holders)}, which will go on using it. "
            "Call tindra.replace_onnxruntime() before that import",
            RuntimeWarning,
            stacklevel=2,
        )
    if is_replaced() and sys.modules[_NAME].__name__ == _NAME:
        return
    for name in [name for name in sys.modules if name.startswith(f"{_NAME}.")]:
        del sys.modules[name]
    sys.modules[_NAME] = _stand_in()


class _Finder:
    """Answers only while onnxruntime is replaced. `capi` and `backend` need no help: they lie on Tindra's own path."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        package, _, inside = name.partition(".")
        if package != _NAME or inside.partition(".")[0] not in _TOOLS or not is_replaced():
            return None
        if name == _IO_BINDING_HELPER:
            return importlib.util.spec_from_file_location(name, Path(__file__).with_name("_io_binding_helper.py"))
        installed = PathFinder.find_spec(_NAME)
        # An uninstalled package can leave a folder behind, which has no origin.
        if installed is None or installed.origin is None:
            from tindra._absent_tools import AbsentToolLoader

            return ModuleSpec(name, AbsentToolLoader(), is_package=True)
        return PathFinder.find_spec(name, installed.submodule_search_locations if inside in _TOOLS else path)

    def find_distributions(self, context: Any = None) -> Iterator[Any]:
        """For importlib.metadata. Libraries that find no package of this name give up, or run pip."""
        if getattr(context, "name", None) not in (None, _NAME) or not is_replaced():
            return
        from tindra import _distribution  # Its imports would slow the start of every program.

        searches_everywhere = getattr(context, "path", sys.path) == sys.path
        if searches_everywhere and not _distribution.is_installed(_NAME):
            yield _distribution.StandInDistribution(_NAME, _API_VERSION, get_build_info())


# At import, so that it also serves programs that set sys.modules["onnxruntime"] = tindra themselves.
sys.meta_path.insert(0, _Finder())
