"""onnxruntime's execution providers, as far as Tindra has their counterparts."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from tindra.errors import InvalidArgumentError

Provider = str | tuple[str, Mapping[str, Any]]

_CPU = "CPUExecutionProvider"


def get_available_providers() -> list[str]:
    return [_CPU]


get_all_providers = get_available_providers


def get_device() -> str:
    return "CPU"


def _name_of(provider: object) -> str:
    if isinstance(provider, str):
        return provider
    match provider:
        case (str(name), Mapping()):
            return name
    raise InvalidArgumentError(f"a provider must be a name or a (name, options) pair, not {provider!r}")


def choose_providers(providers: Sequence[Provider] | None, options: Sequence[Mapping[str, Any]] | None) -> list[str]:
    """Those of `providers` that Tindra has, and last the CPU. Each that it lacks gets a warning."""
    names = [_name_of(provider) for provider in ([providers] if isinstance(providers, str) else providers or ())]
    if options and len(options) != len(names):
        raise InvalidArgumentError(f"there are {len(names)} providers but {len(options)} provider_options")
    available = get_available_providers()
    chosen = list(dict.fromkeys([*(name for name in names if name in available), _CPU]))
    for name in names:
        if name not in available:
            warnings.warn(f"provider {name!r} is not available, so the model runs on {chosen[0]}", stacklevel=3)
    return chosen
