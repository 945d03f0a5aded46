"""A renderer gets the Slang library by `add_subdirectory`, or from `shader_path`."""

import os
import shutil
import subprocess

import pytest
from support import ROOT

import tsnn_lab as tl

needs_cmake = pytest.mark.skipif(not shutil.which("cmake"), reason="CMake is not installed")


def files_in(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def cmake(*arguments):
    done = subprocess.run(["cmake", *arguments], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def configured(tmp_path, settings):
    """The library's copy in a project that takes it, and that project's build folder."""
    project, build = tmp_path / "a renderer", tmp_path / "its build"
    library = project / "external" / "tsnn-lab"
    shutil.copytree(ROOT / "shaders", library / "shaders")
    shutil.copy(ROOT / "CMakeLists.txt", library)
    (project / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.20)
        project(Renderer LANGUAGES NONE)
        {settings}
        add_subdirectory(external/tsnn-lab)
        add_custom_target(MyPass)
        add_dependencies(MyPass tsnn_shaders)
    """)
    cmake("-S", project, "-B", build, "-DCMAKE_BUILD_TYPE=Debug")
    return library / "shaders" / "tsnn", build


# With a generator of several configurations, Falcor's folder holds a generator expression.
FALCOR = 'set(FALCOR_SHADER_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/bin/$<CONFIG>/shaders")'
CHOSEN = 'set(TSNN_SHADER_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/mine")'


@needs_cmake
@pytest.mark.parametrize(
    ("settings", "folder"),
    [(FALCOR, "bin/Debug/shaders"), (f"{FALCOR}\n{CHOSEN}", "mine"), ("", "shaders")],
    ids=["Falcor", "chosen", "default"],
)
def test_a_build_copies_the_library(tmp_path, settings, folder):
    _, build = configured(tmp_path, settings)
    cmake("--build", build, "--config", "Debug")
    assert files_in(build / folder / "tsnn") == files_in(ROOT / "shaders" / "tsnn")
    assert os.listdir(build / folder) == ["tsnn"]


@needs_cmake
def test_a_later_build_copies_only_what_is_new(tmp_path):
    source, build = configured(tmp_path, FALCOR)
    command = ("--build", build, "--config", "Debug", "--target", "MyPass")
    cmake(*command)
    copy = build / "bin/Debug/shaders/tsnn"
    (source / "batch.slang").write_text("// changed")
    assert cmake(*command).count("Copying shader") == 1
    (source / "nn" / "added.slang").write_text("// added")
    cmake(*command)
    assert files_in(copy) == files_in(source)


def test_the_shader_path_holds_the_library():
    assert tl.shader_path().is_absolute()
    assert files_in(tl.shader_path() / "tsnn") == files_in(ROOT / "shaders" / "tsnn")
    assert (tl.shader_path() / "tsnn/nn/network.slang").is_file()
