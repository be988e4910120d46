"""ONNX models by name, from the Hugging Face hub and its cache. It needs `pip install "tindra[hub]"`."""

import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tindra import _native
from tindra.errors import FileAccessError, InvalidArgumentError, InvalidModelError, UnsupportedError

__all__ = ["fetch"]


def fetch(repo: str, filename: str | None = None, *, revision: str | None = None) -> Path:
    """The local path of a model, with its external data beside it. Without `filename`, the repo must have one model.

    What is in the cache is not downloaded again, and serves when the hub is unreachable.
    """
    try:
        import huggingface_hub
    except ImportError:
        raise UnsupportedError("tindra.hub needs huggingface_hub. Run `pip install huggingface_hub`") from None

    def download(name: str) -> Path:
        with _explained(repo, name):
            return Path(huggingface_hub.hf_hub_download(repo, name, revision=revision))

    filename = filename or _only_model(repo, revision)
    model = download(filename)
    for location in _native.external_data_locations(model):
        relative = posixpath.normpath(location)
        if relative.split("/")[0] in ("", ".."):
            raise InvalidModelError(f"{repo}/{filename} names external data outside its folder: {location!r}")
        download(posixpath.join(posixpath.dirname(filename), relative))
    return model


@contextmanager
def _explained(repo: str, name: str) -> Iterator[None]:
    from huggingface_hub import errors

    try:
        yield
    except errors.HFValidationError as error:
        raise InvalidArgumentError(f"{repo!r} is not the name of a repo: {error}") from error
    except errors.LocalEntryNotFoundError as error:
        cause = f"the hub is offline or unreachable, and {name} of {repo} is not in the cache"
        raise FileAccessError(f"{cause}: {error.__cause__}" if error.__cause__ else cause) from error
    except errors.EntryNotFoundError as error:
        raise FileAccessError(f"the repo {repo} has no file {name!r}") from error
    except errors.HfHubHTTPError as error:
        raise FileAccessError(f"the hub refused {name} of {repo}, which may be misspelt or private: {error}") from error


def _list_files(repo: str, revision: str | None) -> list[str]:
    import huggingface_hub
    from huggingface_hub import errors

    try:
        return huggingface_hub.list_repo_files(repo, revision=revision)
    except (errors.HFValidationError, errors.RepositoryNotFoundError, errors.RevisionNotFoundError):
        raise
    except Exception as failure:  # Which errors mean "no network" depends on the release's HTTP library.
        cache = Path(huggingface_hub.constants.HF_HUB_CACHE, "--".join(["models", *repo.split("/")]))
        reference = cache / "refs" / (revision or "main")
        snapshot = cache / "snapshots" / (reference.read_text().strip() if reference.is_file() else revision or "main")
        if cached := [path.relative_to(snapshot).as_posix() for path in snapshot.rglob("*.onnx")]:
            return cached
        if isinstance(failure, errors.HfHubHTTPError):
            raise
        raise errors.LocalEntryNotFoundError(repo) from failure


def _only_model(repo: str, revision: str | None) -> str:
    with _explained(repo, "the list of files"):
        models = sorted(name for name in _list_files(repo, revision) if name.lower().endswith(".onnx"))
    if not models:
        raise FileAccessError(f"the repo {repo} has no ONNX model")
    if len(models) > 1:
        raise InvalidArgumentError(f"the repo {repo} has several models. Give one as filename: {', '.join(models)}")
    return models[0]
