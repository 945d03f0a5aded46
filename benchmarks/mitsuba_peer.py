"""Renders a Scene with Mitsuba 3, as an independent reference."""

import mitsuba as mi
import numpy as np

mi.set_variant("scalar_rgb")


def _colour(values):
    return {"type": "rgb", "value": list(values)}


def _bsdf(material):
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
    shape = mi.Mesh(name, len(mesh.vertices), len(mesh.faces), props=properties)
    parameters = mi.traverse(shape)
    parameters["vertex_positions"] = mesh.vertices.astype(np.float32).ravel()
    parameters["faces"] = mesh.faces.astype(np.uint32).ravel()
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
    world = {"type": "scene", "integrator": {"type": "path"}, "sensor": sensor, **shapes}
    return np.array(mi.render(mi.load_dict(world), spp=spp))
