"""The path tracer, RadianceCache and PathGuide. See docs/benchmarks.md."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pygltflib as gltf
from report import data_file, installed, main, seconds
from timestamps import timed_launches

import tsnn_lab as tl

FINAL_SAMPLES = 4096
"""With its fit, a guide gets the time of a plain 1280x720 image with this many samples a pixel."""


def scenes(options):
    yield "cornell_box", tl.Scene.cornell_box()
    yield "indirect_room", tl.Scene.indirect_room()
    for name, camera in {
        "CornellBox-Original": tl.Camera((0, 1, 3.9), (0, 1, 0), 40),
        "uplight": tl.Camera((0, 1, 1.9), (0, 0.8, 0), 60),
    }.items():
        if path := data_file(options, f"scenes/{name}.obj"):
            yield name, tl.Scene.from_obj(path, camera)
    if path := data_file(options, "scenes/veach-ajar.glb"):
        yield "Veach's door", tl.Scene.from_file(path)


def showrooms():
    """The Cornell box with glass, metal and a textured, bumpy wall. One has a veil, and the other a
    bulb and a sun: Mitsuba's shadow rays take a veil for solid, which only those lights show."""
    base, wall = tl.Scene.cornell_box(), tl.datasets.load("brick_wall")
    base.set_material("tall block", tl.PBRMaterial((0.9, 0.6, 0.3), metallic=1, roughness=0.4))
    base.set_material("short block", tl.PBRMaterial(1, roughness=0.3, transmission=1))
    base.move("short block", (0, 0.01, 0))

    def sheet(half, z, **maps):
        corners, uv = (
            [(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)],
            [(0, 1), (1, 1), (1, 0), (0, 0)],
        )
        material = tl.PBRMaterial(maps=maps, specular=0)
        return tl.Mesh(
            np.multiply(corners, half) + np.array([0, 1, z]),
            [(0, 1, 2), (0, 2, 3)],
            material,
            uv=uv,
        )

    meshes = {**base.meshes, "wall": sheet(0.95, -0.98, color=wall["color"], normal=wall["normal"])}
    yield "veil", tl.Scene(meshes | {"veil": sheet(0.3, 0.8, opacity=np.eye(4))}, base.camera)
    lights = {"bulb": tl.Light(0.3, (0.6, 1.4, -0.3)), "sun": tl.Light(0.5, direction=(-1, -1, -2))}
    yield "bulb and sun", tl.Scene(meshes, base.camera, lights=lights)


def tracer(options):
    """The difference from Mitsuba 3 in the mean, and the largest in a channel of 4x4 regions."""
    if installed("mitsuba") and not options.no_peers:
        import mitsuba_peer

        for name, scene in [*showrooms(), *scenes(options)]:
            images = (
                scene.render(32, 4096, seed=0, device=options.device),
                mitsuba_peer.render(scene, 32, 4096),
            )
            ours, theirs = (image.reshape(4, 8, 4, 8, 3).mean(axis=(1, 3)) for image in images)
            yield {
                "scene": name,
                "mean, %": 100 * (ours.mean() / theirs.mean() - 1),
                "largest difference, %": 100 * np.abs(ours / theirs - 1).max(),
            }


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


def guiding(options):
    """PathGuide with default settings, against our own tracer. The relative MSE is each one's
    variance over 24 images of 8 samples a pixel. Kernels are compiled before the fit is timed."""
    size, timed = (64, 36), (640, 360) if options.device == "cpu" else (1280, 720)
    out = tl.to_device(np.zeros((*timed[::-1], 3), np.float32), options.device)
    spp = 1 if options.device == "cpu" else 16
    for name, scene in scenes(options):
        tl.PathGuide(steps=1, device=options.device).fit(scene, progress=False)
        guide = tl.PathGuide(device=options.device)
        took = seconds(guide.fit, scene, progress=False)
        renders = guide.render, partial(scene.render, device=options.device)
        reference, errors, times = guide.render(size, 256, seed=99), [], []
        for render in renders:
            images = np.array([render(size, 8, seed=seed) for seed in range(24)])
            errors.append(np.mean(images.var(axis=0, ddof=1) / (reference**2 + 0.01)))
            best = min(seconds(lambda r=render: r(timed, spp, out=out).wait()) for _ in range(2))
            times.append(best / spp / np.prod(timed))
        gain, budget = errors[1] / errors[0], times[1] * 1280 * 720 * FINAL_SAMPLES
        yield {
            "scene": name,
            "fit, s": took,
            "guided path, ns": 1e9 * times[0],
            "plain path, ns": 1e9 * times[1],
            "gain at equal samples": gain,
            "at equal time": gain * times[1] / times[0],
            "with the fit": gain * times[1] / times[0] * max(1 - took / budget, 0),
        }


def loading(options):
    """A rough terrain of a million triangles, beside a block that then moves."""
    side = 709
    x, z = np.indices((side, side)).reshape(2, -1)
    points = np.c_[x, np.random.default_rng(0).random(side * side), z].astype(np.float32)
    firsts = np.flatnonzero((x < side - 1) & (z < side - 1))[:, None]
    faces = np.r_[firsts + np.array([0, 1, side]), firsts + np.array([1, side + 1, side])]
    with tempfile.TemporaryDirectory() as folder:
        for path in (
            write_glb(Path(folder), points, faces),
            write_obj(Path(folder), points, faces),
        ):
            took = seconds(tl.Scene.from_file, path)
            yield {"work": f"load {path.suffix}", "triangles": len(faces), "seconds": took}
    block = tl.Scene.cornell_box().meshes["tall block"]
    scene = tl.Scene({"terrain": tl.Mesh(points, faces), "block": block}, environment=1)
    for name, mesh in scene.meshes.items():
        took = seconds(scene.move, name, (0, 1, 0))
        yield {"work": f"move the {name}", "triangles": len(mesh.faces), "seconds": took}


def write_glb(folder, points, faces):
    content = points.tobytes(), faces.astype(np.uint32).tobytes()
    file = gltf.GLTF2(
        nodes=[gltf.Node(mesh=0)],
        meshes=[
            gltf.Mesh(
                primitives=[gltf.Primitive(attributes=gltf.Attributes(POSITION=0), indices=1)]
            )
        ],
        accessors=[
            gltf.Accessor(bufferView=0, componentType=gltf.FLOAT, count=len(points), type="VEC3"),
            gltf.Accessor(
                bufferView=1, componentType=gltf.UNSIGNED_INT, count=faces.size, type="SCALAR"
            ),
        ],
        bufferViews=[
            gltf.BufferView(buffer=0, byteOffset=i * len(content[0]), byteLength=len(own))
            for i, own in enumerate(content)
        ],
        buffers=[gltf.Buffer(byteLength=sum(map(len, content)))],
    )
    file.set_binary_blob(b"".join(content))
    file.save_binary(folder / "terrain.glb")
    return folder / "terrain.glb"


def write_obj(folder, points, faces):
    lines = [f"v {x} {y:.4f} {z}" for x, y, z in points.tolist()]
    lines += [f"f {a} {b} {c}" for a, b, c in (faces + 1).tolist()]
    (folder / "terrain.obj").write_text("\n".join(lines))
    return folder / "terrain.obj"


if __name__ == "__main__":
    main(__doc__, [tracer, quality, guiding, frame, loading])
