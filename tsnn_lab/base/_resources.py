"""Finds the folders that ship with the package."""

from pathlib import Path


def resource_folder(name: str) -> Path:
    """`shaders`, `datasets` or `notebooks`: inside the package in a wheel, beside it in a clone."""
    package = Path(__file__).resolve().parents[1]
    bundled = package / "_bundled" / name
    return bundled if bundled.is_dir() else package.parent / name


def shader_path() -> Path:
    """The folder to add to a Slang include path, for `import tsnn.nn.network;` and the like."""
    return resource_folder("shaders")
