"""Makes an installed package look as if it had never been installed, to the importer and to importlib.metadata."""

import sys
from pathlib import Path


def hide(package, scratch):
    """Each folder on the path that holds the package is swapped for one of links to everything else."""
    assert package not in sys.modules
    for number, entry in enumerate(sys.path):
        if (Path(entry) / package).is_dir():
            copy = Path(scratch) / f"site{number}"
            copy.mkdir(parents=True)
            for child in Path(entry).iterdir():
                if child.name.partition("-")[0] != package:
                    (copy / child.name).symlink_to(child)
            sys.path[number] = str(copy)
