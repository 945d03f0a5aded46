"""Renders a Scene with Mitsuba 3, as an independent reference."""

from dataclasses import replace

import mitsuba as mi
import numpy as np

import tsnn_lab as tl
from tsnn_lab.data import srgb_to_linear

mi.set_variant("scalar_rgb")


def _colour(values):
    return {"type": "rgb", "value": list(values)}


def _bitmap(own, channels=slice(3)):
    """One of our maps, as Mitsuba's texture."""
    values = (own.texels[..., None].view(np.uint8) / np.float32(255))[..., channels]
    values = srgb_to_linear(values) if own.is_srgb else values
    return {"type": "bitmap", "bitmap": mi.Bitmap(np.ascontiguousarray(values)), "raw": True}


def _pbr(material):
    """Glass, a metal, or a matt base: the cases in which Mitsuba has glTF's model."""
    maps, colour = material.maps.by_role, _colour(material.base_color)
    colour = _bitmap(maps["base_color"]) if "base_color" in maps else colour
    if material.transmission:
        glass = {"type": "roughdielectric", "distribution": "ggx", "alpha": material.roughness**2}
        return mi.load_dict(glass | {"int_ior": material.ior, "ext_ior": 1.0})
    bsdf = {"type": "diffuse", "reflectance": colour}
    if material.metallic:
        bsdf = {"type": "principled", "base_color": colour, "metallic": 1.0}
        bsdf["roughness"] = material.roughness
    if "normal" in maps:
        exact = {"flip_invalid_normals": False, "use_shadowing_function": False}
        # Mitsuba's green points along v, which runs down the image.
        flipped = replace(maps["normal"], texels=maps["normal"].texels ^ np.uint32(0xFF00))
        bsdf = {"type": "normalmap", "normalmap": _bitmap(flipped), "bsdf": bsdf, **exact}
    bsdf = {"type": "twosided", "bsdf": bsdf}
    if "opacity" in maps:
        bsdf = {"type": "mask", "opacity": _bitmap(maps["opacity"], slice(1)), "bsdf": bsdf}
    return mi.load_dict(bsdf)


def _light(light):
    if light.position is None:
        sun = {"direction": light.direction, "irradiance": _colour(light.intensity)}
        return {"type": "directional", **sun}
    return {"type": "point", "position": light.position, "intensity": _colour(light.intensity)}


def _bsdf(material):
    if isinstance(material, tl.PBRMaterial):
        return _pbr(material)
    share = max(material.specular) / (max(material.specular) + max(material.diffuse) or 1)
    lobes = {"type": "diffuse", "reflectance": _colour(np.divide(material.diffuse, 1 - share))}
    if share:
        glossy = {"type": "roughconductor", "distribution": "ggx", "alpha": material.roughness**2}
        glossy["specular_reflectance"] = _colour(np.divide(material.specular, share))
        lobes = {"type": "blendbsdf", "weight": share, "diffuse": lobes, "glossy": glossy}
    return mi.load_dict({"type": "twosided", "lobes": lobes})


def _shape(name, mesh):
    properties = mi.Properties()
    properties["bsdf"] = _bsdf(mesh.material)
    if any(mesh.material.emission):
        emitter = {"type": "area", "radiance": _colour(mesh.material.emission)}
        properties["emitter"] = mi.load_dict(emitter)
    sizes, has_uv = (len(mesh.vertices), len(mesh.faces)), mesh.uv is not None
    shape = mi.Mesh(name, *sizes, props=properties, has_vertex_texcoords=has_uv)
    parameters = mi.traverse(shape)
    parameters["vertex_positions"] = mesh.vertices.astype(np.float32).ravel()
    parameters["faces"] = mesh.faces.astype(np.uint32).ravel()
    if has_uv:
        parameters["vertex_texcoords"] = mesh.uv.astype(np.float32).ravel()
    parameters.update()
    return shape


def render(scene, side, spp):
    camera = scene.camera
    sensor = {
        "type": "perspective",
        "fov": camera.fov,
        "to_world": mi.ScalarTransform4f().look_at(camera.eye, camera.target, camera.up),
        "film": {"type": "hdrfilm", "width": side, "height": side, "rfilter": {"type": "box"}},
    }
    shapes = {f"mesh{i}": _shape(*item) for i, item in enumerate(scene.meshes.items())}
    shapes |= {f"light{i}": _light(light) for i, light in enumerate(scene.lights.values())}
    world = {"type": "scene", "integrator": {"type": "path"}, "sensor": sensor, **shapes}
    return np.array(mi.render(mi.load_dict(world), spp=spp))
