"""What is built holds what it should, and works once installed away from the checkout.

Nothing is downloaded. A fresh environment gets links to the declared dependencies and to no other
package, so an undeclared import fails here.
"""

import importlib.metadata
import os
import subprocess
import sys
import tarfile
import textwrap
import tomllib
import venv
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from support import ROOT

import tsnn_lab as tl

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.name != "posix", reason="needs links")]

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
BUNDLED = ("datasets/", "notebooks/", "shaders/")
LITTER = ("notebooks/places.tsnn", "notebooks/.ipynb_checkpoints/a.ipynb", "density.png")


def run(*words, cwd):
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "GIT_"))}
    done = subprocess.run(words, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A new repository of the working tree, committed or not, which someone has then worked in."""
    pytest.importorskip("hatchling")
    folder = tmp_path_factory.mktemp("repository")
    git = ("git", "-c", "user.name=test", "-c", "user.email=", "-c", "commit.gpgsign=false")
    run(*git, "init", cwd=folder)
    run(*git, f"--work-tree={ROOT}", "add", "--all", cwd=folder)
    run(*git, "commit", "--message=Snapshot", cwd=folder)
    run(*git, "reset", "--hard", cwd=folder)
    for name in LITTER:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("litter")
    return folder


@pytest.fixture(scope="module")
def sources(repository):
    names = run("git", "ls-files", cwd=repository).splitlines()
    return {n for n in names if not n.startswith("notebooks/") or n.endswith((".ipynb", ".md"))}


def build(target, source, folder):
    run(sys.executable, "-m", "hatchling", "build", "-t", target, "-d", folder, cwd=source)
    [built] = folder.iterdir()
    return built


@pytest.fixture(scope="module")
def unpacked_sdist(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unpacked")
    with tarfile.open(build("sdist", repository, tmp_path_factory.mktemp("sdist"))) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(folder)
    return folder / f"tsnn_lab-{tl.__version__}"


@pytest.fixture(scope="module")
def wheel(unpacked_sdist, tmp_path_factory):
    return build("wheel", unpacked_sdist, tmp_path_factory.mktemp("wheel"))


def test_the_sdist_holds_the_sources(unpacked_sdist, sources):
    files = [path for path in unpacked_sdist.rglob("*") if path.is_file()]
    assert {path.relative_to(unpacked_sdist).as_posix() for path in files} == {*sources, "PKG-INFO"}


def test_the_wheel_holds_the_package_and_what_it_bundles(wheel, sources, repository, tmp_path):
    expected = {name for name in sources if name.startswith("tsnn_lab/")}
    expected |= {f"tsnn_lab/_bundled/{name}" for name in sources if name.startswith(BUNDLED)}
    about = ("METADATA", "RECORD", "WHEEL", "entry_points.txt", "licenses/LICENSE")
    expected |= {f"tsnn_lab-{tl.__version__}.dist-info/{name}" for name in about}
    for built in (wheel, build("wheel", repository, tmp_path)):
        with zipfile.ZipFile(built) as archive:
            assert set(archive.namelist()) == expected


def share(requirements, site_packages):
    """Link these distributions of the running environment, and theirs, into another."""
    for requirement in map(Requirement, requirements):
        if requirement.marker and not requirement.marker.evaluate({"extra": ""}):
            continue
        distribution = importlib.metadata.distribution(requirement.name)
        for name in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            if not (site_packages / name).exists():
                (site_packages / name).symlink_to(distribution.locate_file(name))
        share(distribution.requires or [], site_packages)


@pytest.mark.parametrize("source", ["wheel", "git URL"])
def test_an_installed_package_works(source, wheel, repository, tmp_path, monkeypatch):
    home, python = tmp_path / "venv", tmp_path / "venv/bin/python"
    venv.create(home, symlinks=True)
    [site_packages] = home.glob("lib/python*/site-packages")
    share(PROJECT["project"]["dependencies"], site_packages)
    if source == "git URL":
        share(PROJECT["build-system"]["requires"], site_packages)
    pip = (sys.executable, "-m", "pip", "--python", python, "install")
    target = wheel if source == "wheel" else f"git+{repository.as_uri()}"
    run(*pip, "--no-index", "--no-build-isolation", "--no-cache-dir", target, cwd=tmp_path)

    # An empty cache makes the installed shaders and C++ compile.
    monkeypatch.setenv("TSNN_LAB_CACHE_DIR", str(tmp_path / "cache"))
    script = """
        import numpy as np
        import tsnn_lab as tl

        for name in tl.datasets.names():
            assert len(tl.datasets.load(name))
        x = tl.datasets.load("eight_gaussians", n=4000)
        flow = tl.SplineFlow(layers=2, bins=8, hidden=(16,), steps=500, lr=0.01, device="cpu")
        flow.fit(x[:3000]).save("flow.tsnn")
        flow.plot().figure.savefig("flow.png")
        gaussian = -np.log(2 * np.pi * np.e * x.std(axis=0).prod())
        print(tl.__file__, tl.shader_path(), flow.score(x[3000:]) - gaussian, sep="\\n")
    """
    package, shaders, gain = run(python, "-c", textwrap.dedent(script), cwd=tmp_path).splitlines()
    assert Path(package).is_relative_to(home) and Path(shaders).is_relative_to(home)
    assert (Path(shaders) / "tsnn/nn/network.slang").is_file()
    assert float(gain) > 1

    command = home / "bin/tsnn-lab"
    draws = run(command, "sample", "flow.tsnn", "-n", "5", "--device", "cpu", cwd=tmp_path)
    assert len(draws.splitlines()) == 1 + 5
    run(command, "notebooks", "course", "--no-open", cwd=tmp_path)
    course = [*ROOT.glob("notebooks/*.ipynb"), ROOT / "notebooks/README.md"]
    copies = {path.name: path.read_bytes() for path in (tmp_path / "course").iterdir()}
    assert copies == {path.name: path.read_bytes() for path in course}
