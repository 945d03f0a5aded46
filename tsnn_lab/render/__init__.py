"""Internal: scenes and the path tracer. It knows nothing of the recipes that use them."""

from tsnn_lab.render._parts import Camera, Light, Material, Mesh, PBRMaterial
from tsnn_lab.render._scene import Scene, chunk_pixels, expose, exposure_of
from tsnn_lab.render._surfaces import SURFACE_INPUTS, box_arguments, cube_around, surface_encoding

__all__ = [
    "SURFACE_INPUTS",
    "Camera",
    "Light",
    "Material",
    "Mesh",
    "PBRMaterial",
    "Scene",
    "box_arguments",
    "chunk_pixels",
    "cube_around",
    "expose",
    "exposure_of",
    "surface_encoding",
]
