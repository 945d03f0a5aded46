"""A hook for MkDocs. It gives the site the repository's layout, so that one link works in both."""

from pathlib import Path

from mkdocs.structure.files import File, Files

ROOT = Path(__file__).resolve().parents[1]
SHOWN = ("*.md", "LICENSE", "docs/**/*", "datasets/*.md", "examples/**/*", "notebooks/*")


def on_files(files, config):
    theme = [file for file in files if file.src_dir != config.docs_dir]
    paths = sorted({path for pattern in SHOWN for path in ROOT.glob(pattern) if path.is_file()})
    names = [path.relative_to(ROOT).as_posix() for path in paths if path.suffix != ".pyc"]
    return Files(theme + [File(name, str(ROOT), config.site_dir, False) for name in names])
