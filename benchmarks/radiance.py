"""The path tracer and RadianceCache. See docs/benchmarks.md."""

import tempfile
from pathlib import Path

import numpy as np
from report import data_file, installed, main, seconds
from timestamps import timed_launches

import tsnn_lab as tl


def scenes(options):
    yield "cornell_box", tl.Scene.cornell_box()
    yield "indirect_room", tl.Scene.indirect_room()
    for name, camera in {
        "CornellBox-Original": tl.Camera((0, 1, 3.9), (0, 1, 0), 40),
        "uplight": tl.Camera((0, 1, 1.9), (0, 0.8, 0), 60),
    }.items():
        if path := data_file(options, f"scenes/{name}.obj"):
            yield name, tl.Scene.from_obj(path, camera)


def tracer(options):
    """The largest difference from Mitsuba 3 in a channel's mean, over 4x4 regions."""
    if installed("mitsuba") and not options.no_peers:
        import mitsuba_peer

        for name, scene in scenes(options):
            images = (
                scene.render(32, 4096, seed=0, device=options.device),
                mitsuba_peer.render(scene, 32, 4096),
            )
            ours, theirs = (image.reshape(4, 8, 4, 8, 3).mean(axis=(1, 3)) for image in images)
            yield {"scene": name, "largest difference, %": 100 * np.abs(ours / theirs - 1).max()}


def quality(options):
    """With default settings, at 96x96 and one sample a pixel. The time includes any compiling."""
    for name, scene in scenes(options):
        cache = tl.RadianceCache(device=options.device)
        took = seconds(cache.fit, scene, progress=False)
        reference = scene.render(96, 1024, seed=0, device=options.device)
        report = cache.evaluate(reference=reference)
        yield {
            "scene": name,
            "fit, s": took,
            "bias, %": 100 * (cache.render(96, 128, seed=1).mean() / reference.mean() - 1),
            **{f"{method}, relative MSE": row["relative MSE"] for method, row in report.items()},
            "samples in equal time": report["traced, equal time"]["samples"],
        }


def frame(options):
    """The device's time in each kernel of `step` at 1920x1080, and the whole call's wall time."""
    size, count = (1920, 1080), 2 if options.device == "cpu" else 50
    out = tl.to_device(np.zeros((1080, 1920, 3), np.float32), options.device)
    for name, scene in scenes(options):
        cache = tl.RadianceCache(device=options.device)
        cache.step(scene, size=size, out=out)

        def wall(call, *arguments):
            return 1e3 * np.median(
                [seconds(lambda: call(*arguments, size=size, out=out).wait()) for _ in range(count)]
            )

        with timed_launches(options.device, 200 * count) as kernels:
            for _ in range(count):
                cache.step(size=size, out=out)
        records, closing, train, optimize, publish, pixels = (1e3 * sum(k) / count for k in kernels)
        yield {
            "scene": name,
            "training paths, ms": records,
            "training, ms": train + optimize + publish,
            "queries, ms": closing,
            "pixel paths, ms": pixels,
            "step, wall ms": wall(cache.step),
            "plain frame, wall ms": wall(lambda scene=scene, **more: scene.render(spp=1, **more)),
        }


def loading(options):
    """An OBJ file of a rough terrain."""
    side = 225
    heights = np.random.default_rng(0).random((side, side))
    lines = [f"v {x} {y:.4f} {z}" for (x, z), y in np.ndenumerate(heights)]
    firsts = (side * x + z + 1 for x, z in np.ndindex(side - 1, side - 1))
    lines += [f"f {i} {i + 1} {i + side + 1} {i + side}" for i in firsts]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "terrain.obj").write_text("\n".join(lines))
        took = seconds(tl.Scene.from_obj, Path(folder, "terrain.obj"), environment=1)
    yield {"triangles": 2 * (side - 1) ** 2, "seconds": took}


if __name__ == "__main__":
    main(__doc__, [tracer, quality, frame, loading])
