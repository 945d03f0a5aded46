"""Runs the demo, the tests or the course in .venv, which it makes on first use.

python3 run.py demo [TABLE [COLUMN ...]] [OPTIONS OF tsnn-lab fit]
python3 run.py test [PYTEST OPTIONS]
python3 run.py notebooks [FOLDER] [--no-open]
python3 run.py install [EXTRA ...]
"""

import contextlib
import itertools
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def install(extras: list[str]) -> None:
    """Install the package in place, unless this pyproject.toml has been installed already."""
    if shutil.which("nvidia-smi"):
        extras = [*extras, "cuda"]
    project = (ROOT / "pyproject.toml").read_bytes()
    stamps = [VENV / f"installed-{name}.toml" for name in ["base", *extras]]
    if PYTHON.exists() and all(s.exists() and s.read_bytes() == project for s in stamps):
        return
    print(f"Installing into {VENV} ...", flush=True)
    subprocess.run([sys.executable, "-m", "venv", VENV], check=True)
    target = f".[{','.join(extras)}]" if extras else "."
    pip = [str(PYTHON), "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, "--editable", target], cwd=ROOT, check=True)
    for stamp in stamps:
        stamp.write_bytes(project)


def demo(*arguments: str) -> list[str]:
    """The arguments of the tsnn-lab command that the demo is."""
    words = list(itertools.takewhile(lambda word: not word.startswith("-"), arguments))
    table, *columns = words or [str(ROOT / "datasets" / "zipcodes.csv")]
    chosen = ["--columns", *columns] if columns else []
    results = ["--missing", "drop", "--report", "--plot", "density.png"]
    return ["fit", table, *chosen, *results, *arguments[len(words) :]]


def tsnn_lab(*arguments: str) -> None:
    """Run the command. Ctrl-C reaches it too, and it needs time to stop what it has started."""
    process = subprocess.Popen([PYTHON, "-P", "-m", "tsnn_lab", *arguments])
    while process.returncode is None:
        with contextlib.suppress(KeyboardInterrupt):
            process.wait()
    if process.returncode:
        sys.exit(process.returncode)


def main(command: str = "", *arguments: str) -> None:
    if command == "install":
        install(list(arguments))
    elif command == "demo":
        install([])
        tsnn_lab(*demo(*arguments))
    elif command == "notebooks":
        install(["notebook"])
        tsnn_lab("notebooks", *arguments)
    elif command == "test":
        install(["test"])
        # Idle BLAS threads spin, which starves the other test process.
        threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
        pytest = [str(PYTHON), "-m", "pytest", "-q", "-n", "auto", "--maxprocesses", "4"]
        subprocess.run([*pytest, *arguments], cwd=ROOT, env=os.environ | threads, check=True)
    elif command in ("-h", "--help"):
        print(__doc__)
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036 (this runs before pip can check it)
        sys.exit("tsnn-lab needs Python 3.11 or later.")
    try:
        main(*sys.argv[1:])
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode)
    except KeyboardInterrupt:
        sys.exit(130)
