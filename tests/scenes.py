"""Scenes whose light is known."""

import tsnn_lab as tl
from tsnn_lab.render._built_in import box


def furnace(albedo=0.5, emission=1.0, size=1.0, centre=0.0):
    """A closed box that glows inside, where the radiance is emission / (1 - albedo)."""
    outward = box([centre - size] * 3, [centre + size] * 3, tl.Material(albedo, emission=emission))
    inward = tl.Mesh(outward.vertices, outward.faces[:, ::-1], outward.material)
    camera = tl.Camera([centre] * 3, [centre + 0.3 * size, centre, centre - size], 90)
    return tl.Scene({"box": inward}, camera)


def floor(material, **options):
    """A wide square at y = 0, seen from 45 degrees above through a narrow lens."""
    meshes = {"floor": box((-50, -1, -50), (50, 0, 50), material, ["ceiling"])}
    return tl.Scene(
        meshes | options.pop("more", {}), tl.Camera((0, 1, 1), (0, 0, 0), 0.5), **options
    )
