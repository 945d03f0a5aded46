"""A scene as the arrays of `Scene` in rendering/scene.slang."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.base import AnyArray, Floats, Floats32
from tsnn_lab.data import EnvironmentMap, luminance
from tsnn_lab.render._geometry import Geometry
from tsnn_lab.render._maps import MapTable
from tsnn_lab.render._parts import Light, Material, Mesh
from tsnn_lab.runtime import Arguments, Buffer, Device

Uploads = dict[int, tuple[AnyArray, Buffer]]
"""Arrays that are on a device, by their `id`."""


def scene_tables(
    meshes: Sequence[Mesh],
    lights: Sequence[Light],
    geometry: Geometry,
    maps: MapTable,
    environment: Arguments,
    bounds: Floats,
) -> Arguments:
    finishes = np.array([_finish(mesh, maps) for mesh in meshes], np.float32).reshape(-1, 8, 4)
    brightness = luminance(finishes[None, :, 2, :3])[0]
    lamps = np.flatnonzero((brightness > 0)[geometry.owners])
    powers = brightness[geometry.owners[lamps]] * geometry.areas(lamps)
    lights = [light for light in lights if np.any(light.intensity)]
    pixels = np.asarray(environment["pixels"])
    present = np.array([pixels[..., 3].any(), bool(lights), len(lamps) > 0])
    sky_share, punctual_share, lamp_share = (present / max(present.sum(), 1)).tolist()
    return {
        "bvh": {"nodes": geometry.nodes, "triangles": geometry.triangles},
        "triangleCount": len(geometry.triangles),
        "finishes": {
            "faces": geometry.faces,
            "vertices": geometry.vertices,
            "table": finishes,
            "words": maps.words,
        },
        "lamps": lamps.astype(np.uint32),
        "lampThresholds": _thresholds(powers),
        "lampCount": len(lamps),
        "lampDensity": float(lamp_share / (powers.sum() or 1)),
        "environment": {**environment, "share": sky_share},
        "lights": _punctual(lights, punctual_share, np.linalg.norm(np.ptp(bounds, axis=1)) / 2),
        "punctualShare": punctual_share,
        "clearance": float(4e-6 * np.abs(bounds).max()),
    }


def _finish(mesh: Mesh, maps: MapTable) -> list[float]:
    """The elements of `Finish` in rendering/finish.slang."""
    own, is_painted = mesh.material, mesh.colors is not None
    if isinstance(own, Material):
        lobes = np.r_[own.diffuse, own.roughness, own.specular, -1, own.emission]
        return [*lobes, *[0] * 12, is_painted, *[0] * 8]
    head_on = np.minimum(((own.ior - 1) / (own.ior + 1)) ** 2 * np.array(own.specular_color), 1)
    is_thin = not own.solid or abs(own.ior - 1) < 1e-3
    compressed, *places = maps.places[own.surface_maps]
    cutoff = -1 if own.alpha_cutoff is None else own.alpha_cutoff
    rows = [
        *(own.base_color, own.roughness, own.specular * head_on, own.specular),
        *(own.emission, own.two_sided, own.metallic, own.transmission, own.ior, is_thin),
        *(np.multiply(own.absorption, own.solid and own.transmission > 0), own.opacity),
        *(cutoff, own.normal_scale, compressed, is_painted or any(places), places, 0, 0),
    ]
    return [number for row in rows for number in np.ravel(np.array(row, float))]


def _punctual(lights: Sequence[Light], share: float, radius: float) -> Arguments:
    """`PunctualLights`. Each is picked by about the power that it sends into the scene."""
    values, powers = np.zeros((len(lights), 4, 4)), np.zeros(len(lights))
    for i, light in enumerate(lights):
        inner, outer = np.cos(np.radians(light.cone or (0, 0)))
        scale = bool(light.cone) / max(inner - outer, 1e-3)
        values[i, 0] = *(light.position or (0, 0, 0)), light.position is not None
        values[i, 1] = *(light.direction or (0, 0, 0)), min(light.range or np.inf, 1e30)
        values[i, 2, :3], values[i, 3, :2] = (
            light.intensity,
            (scale, -outer * scale if scale else 1),
        )
        size = radius**2 if light.position is None else 2 - 2 * outer if light.cone else 4
        powers[i] = np.mean(light.intensity) * size
    # A dim light may be all that reaches some place, so none is passed over.
    chances = 0.8 * powers / (powers.sum() or 1) + 0.2 / max(len(lights), 1)
    values[:, 2, 3] = share * chances / (chances.sum() or 1)
    thresholds = _thresholds(chances)
    return {"values": values.astype(np.float32), "thresholds": thresholds, "count": len(lights)}


def _thresholds(masses: Floats) -> NDArray[np.uint32]:
    totals = np.cumsum(masses)
    return np.asarray(totals / (totals[-1] if masses.any() else 1) * (2**32 - 1), np.uint32)


def environment_tables(environment: EnvironmentMap | None) -> Arguments:
    """The fields of `Environment`, but for its `share`."""
    image = np.zeros((1, 1, 3)) if environment is None else np.maximum(environment.image, 0)
    height, width, channels = image.shape
    solid_angles = -np.diff(np.cos(np.linspace(0, np.pi, height + 1)))[:, None] * 2 * np.pi / width
    masses = luminance(image) * solid_angles
    pixels: Floats32 = np.empty((height, width, 4), np.float32)
    pixels[..., :3] = image[..., : 3 if channels > 2 else 1]
    pixels[..., 3] = masses / solid_angles / (masses.sum() or 1)
    return {"pixels": pixels, "thresholds": _thresholds(masses), "size": (width, height)}


def upload(device: Device, tables: Arguments, earlier: Uploads, now: Uploads) -> Arguments:
    """The same tables, with a buffer in place of each array. Those in `earlier` are reused."""
    uploaded = dict(tables)
    for name, value in tables.items():
        if isinstance(value, np.ndarray):
            now[id(value)] = earlier.get(id(value)) or (value, device.upload(value))
            uploaded[name] = now[id(value)][1]
        elif isinstance(value, dict):
            uploaded[name] = upload(device, value, earlier, now)
    return uploaded
