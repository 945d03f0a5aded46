"""Exported shaders, timed from bare slangpy by bare_renderer.py. See docs/benchmarks.md."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import field
import numpy as np
from report import data_file, main

import tsnn_lab as tl


def timed(options, model, size, **bodies):
    """Each body computes `float3 colour` at `uv`. Yields its name, form, seconds and pixels."""
    with tempfile.TemporaryDirectory() as folder:
        model.export_slang(folder, name="timed")
        script = Path(__file__).with_name("bare_renderer.py")
        for form in ("portable", "vectors"):
            job = json.dumps(
                {"device": options.device, "form": form, "size": size, "bodies": bodies}
            )
            printed = subprocess.check_output([sys.executable, script, folder, job])
            for name, took in json.loads(printed.splitlines()[-1]).items():
                yield name, form, took, np.load(Path(folder, f"{name}.npy"))


def rows(results, expected):
    for name, form, took, image in results:
        error = np.linalg.norm(image - expected[name]) / np.linalg.norm(expected[name])
        yield {"call": name, "form": form, "us": 1e6 * took, "relative error": error}


def centres(size):
    return (np.indices(size[::-1])[::-1].reshape(2, -1).T + 0.5) / size


def texture(options):
    """A 3840x2160 frame, in which Bricks102 is repeated at about a texel to the pixel. Each pixel
    uses all nine channels."""
    if path := data_file(options, "materials/Bricks102"):
        model = tl.NeuralTexture(steps=500, wrap=True)
        model.fit(path, progress=False)
        body = """
            let v = model.%s(uv * float2(4.1, 3.9));
            let colour = float3(v[0] + v[1] + v[2], v[3] + v[4] + v[5], v[6] + v[7] + v[8]);"""
        size, filters = (3840, 2160), {"sampleNearest": "nearest", "sample": "linear"}
        uv = centres(size)[:100_000] * (4.1, 3.9)
        expected = {
            name: model.sample(uv, filter=kind).reshape(-1, 3, 3).sum(axis=2)
            for name, kind in filters.items()
        }
        yield from rows(timed(options, model, size, **{n: body % n for n in filters}), expected)


def image_field(options):
    """The field of field.py at its 512x512 pixels, beside our own `predict_image`."""
    model = tl.NeuralField.from_tcnn(field.CONFIG, 2, 3, steps=300)
    model.fit_image(field.IMAGE, progress=False)
    body = "let y = model.predict({ uv.x, uv.y }); let colour = float3(y[0], y[1], y[2]);"
    expected = {"predict": model.predict(centres((512, 512))[:100_000])}
    yield from rows(timed(options, model, (512, 512), predict=body), expected)
    own = list(field.inference(options))[-1]["timestamps, us"]
    yield {"call": "predict_image", "form": "our own", "us": own, "relative error": None}


if __name__ == "__main__":
    main(__doc__, [texture, image_field])
