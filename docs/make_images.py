"""Draws the README's pictures into docs/images/, from the bundled data, with default training.

python docs/make_images.py [flow] [importance] [texture] [radiance]
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import tsnn_lab as tl

FOLDER = Path(__file__).with_name("images")
WIDTH, HEIGHT, CAPTION = 480, 240, 26
"""In pixels. Two pictures fill the width of a page on GitHub."""


def flow():
    model = tl.SplineFlow().fit(tl.datasets.load("zipcodes"))
    x, y = np.meshgrid(np.linspace(-128, -64, WIDTH), np.linspace(50, 24, HEIGHT))
    log_density = model.log_prob(np.column_stack([x.ravel(), y.ravel()])).reshape(x.shape)
    return {"The learnt density, on a log scale": np.clip(log_density, -10, -4.3)}


def importance():
    def circles(points):
        x, y = points.T
        first = y**3 * np.exp(-250 * abs((x - 0.4) ** 2 + (y - 0.6) ** 2 - 0.0625))
        second = (1 - y) ** 3 * np.exp(-250 * abs((x - 0.6) ** 2 + (y - 0.4) ** 2 - 0.0625))
        return first + second

    sampler = tl.ImportanceSampler().fit(circles, bounds=[(0, 1), (0, 1)])
    edges = np.linspace(0.1, 0.9, HEIGHT + 1)
    centres = (edges[1:] + edges[:-1]) / 2
    x, y = np.meshgrid(centres, centres[::-1])
    target = circles(np.column_stack([x.ravel(), y.ravel()])).reshape(x.shape)
    counts, _, _ = np.histogram2d(*sampler.sample(20_000, seed=0).T, bins=edges)
    return {"The integrand": np.sqrt(target), "20,000 learnt draws": np.sqrt(counts.T[::-1])}


def texture():
    photo = tl.datasets.load("astronaut")
    decoded = tl.NeuralTexture(bits_per_texel=2).fit(photo).decode()
    crop = np.s_[20 : 20 + HEIGHT, 105 : 105 + WIDTH // 2]
    psnr = tl.metrics.psnr(decoded, photo)
    return {"24 bits a texel": photo[crop], f"2 bits a texel, {psnr:.1f} dB": decoded[crop]}


def radiance():
    scene, options = tl.Scene.indirect_room(), {"size": (WIDTH // 2, HEIGHT), "spp": 4, "seed": 0}
    cached = tl.RadianceCache().fit(scene).render(**options, mode="first_hit")
    return {
        "Path traced, 4 samples": tl.tone_map(scene.render(**options), exposure=2),
        "The cache alone, 4 samples": tl.tone_map(cached, exposure=2),
    }


def save(panels, path):
    """Images side by side, pixel for pixel, each over its caption."""
    figure = Figure(figsize=(WIDTH / 100, (HEIGHT + CAPTION) / 100), dpi=100, facecolor="black")
    for i, (caption, pixels) in enumerate(panels.items()):
        shown = np.clip(pixels, 0, 1) if pixels.ndim == 3 else pixels
        figure.figimage(shown, i * WIDTH // len(panels), CAPTION, cmap="magma")
        figure.text((i + 0.5) / len(panels), 0.03, caption, color="white", ha="center", size=11)
    figure.savefig(path, pil_kwargs={"quality": 92, "subsampling": 0})


if __name__ == "__main__":
    pictures = {draw.__name__: draw for draw in (flow, importance, texture, radiance)}
    if not set(sys.argv[1:]) <= set(pictures):
        sys.exit(__doc__)
    FOLDER.mkdir(exist_ok=True)
    for name in sys.argv[1:] or pictures:
        save(pictures[name](), FOLDER / f"{name}.jpg")
