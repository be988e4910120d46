#!/usr/bin/env python3
"""Install packages from conda-forge into a folder, on a machine that has no micromamba."""

import argparse
import asyncio
from pathlib import Path

import rattler


async def install(folder: Path, packages: list[str]) -> None:
    records = await rattler.solve(["conda-forge"], packages, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, folder, show_progress=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("packages", nargs="+", metavar="PACKAGE")
    arguments = parser.parse_args()
    asyncio.run(install(arguments.folder, arguments.packages))


if __name__ == "__main__":
    main()
