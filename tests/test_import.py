"""Importing the package stays quick, and its packages keep out of each other's private modules."""

import ast
from pathlib import Path

import pytest
from support import run_python

import tsnn_lab


@pytest.mark.parametrize("module", ["tsnn_lab", "tsnn_lab.cli"])
def test_an_import_pulls_in_no_heavy_or_optional_package(module):
    imported = run_python(f"""
        import sys
        import numpy.random, PIL.Image, platformdirs  # the light ones, with whatever they import

        def packages():
            return {{name.partition(".")[0] for name in sys.modules}} - sys.stdlib_module_names

        before = packages()
        import {module}

        print(*(name for name in packages() - before if not name.startswith("_")))
    """)
    assert imported == "tsnn_lab"


def test_masked_values_are_missing_although_their_module_comes_late():
    found = run_python("""
        from tsnn_lab.data._table import real_array
        import numpy as np

        print(real_array(np.ma.masked_equal([1, 2], 2), "x").tolist())
    """)
    assert found == "[1.0, nan]"


def test_no_package_imports_a_private_module_of_another():
    root = Path(tsnn_lab.__file__).parent
    trespasses = [
        (path.name, node.module)
        for path in root.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.ImportFrom)
        and node.module.startswith("tsnn_lab.")
        and "._" in node.module
        and node.module.split(".")[1] != path.relative_to(root).parts[0]
    ]
    assert trespasses == []
