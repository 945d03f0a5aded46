"""Runs notebooks, and stores their outputs in a form that is small and reads well on GitHub.

python docs/store_notebooks.py notebooks/01_first_density.ipynb [...]
"""

import base64
import io
import os
import re
import sys
import tempfile
import time
from pathlib import Path

import nbclient
import nbformat
from PIL import Image

LARGEST_PNG = 60_000
"""Characters of base64. Larger ones are photographs or heat maps, which JPEG suits."""
CELL_FILE = re.compile(r"\S*ipykernel_\d+[/\\]\d+\.py")
METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}


def shrink_picture(data):
    if len(data.get("image/png", "")) <= LARGEST_PNG:
        return
    buffer = io.BytesIO()
    with Image.open(io.BytesIO(base64.b64decode(data["image/png"]))) as picture:
        picture.convert("RGB").save(buffer, "JPEG", quality=90, subsampling=0)
    jpeg = base64.b64encode(buffer.getvalue()).decode()
    if len(jpeg) < 0.75 * len(data["image/png"]):
        data["image/jpeg"] = jpeg
        del data["image/png"]


def tidy(outputs):
    """The outputs without progress bars, widgets and temporary paths."""
    for output in outputs:
        if output.output_type == "stream":
            lines = [line for line in output.text.split("\n") if "\r" not in line]
            output.text = CELL_FILE.sub("<cell>", "\n".join(lines))
            if output.text.strip():
                yield output
            continue
        is_widget = output.data.pop("application/vnd.jupyter.widget-view+json", None)
        shrink_picture(output.data)
        if set(output.data) - ({"text/plain"} if is_widget else set()):
            yield output


def store(path):
    notebook = nbformat.read(path, as_version=4)
    began = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        nbclient.execute(notebook, cwd=folder, record_timing=False, coalesce_streams=True)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = list(tidy(cell.outputs))
    notebook.metadata = nbformat.from_dict(METADATA)
    nbformat.write(notebook, path)
    print(f"{path.name}: {time.perf_counter() - began:.0f} s, {path.stat().st_size:,} bytes")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    os.environ.pop("MPLBACKEND", None)
    for name in sys.argv[1:]:
        store(Path(name))
