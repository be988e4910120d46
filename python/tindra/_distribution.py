"""The onnxruntime package that importlib.metadata finds in place of one that is not installed."""

import os
from importlib.metadata import Distribution, DistributionFinder, MetadataPathFinder
from pathlib import Path


def is_installed(name: str) -> bool:
    return any(MetadataPathFinder().find_distributions(DistributionFinder.Context(name=name)))


class StandInDistribution(Distribution):
    def __init__(self, name: str, version: str, summary: str) -> None:
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\nSummary: {summary}\n"
        self._files = {"METADATA": metadata, "top_level.txt": name}

    def read_text(self, filename: str) -> str | None:
        return self._files.get(filename)

    def locate_file(self, path: str | os.PathLike[str]) -> Path:
        return Path(__file__).parents[1] / path
