"""Internal: scenes and the path tracer. It knows nothing of the radiance cache."""

from tsnn_lab.render._parts import Camera, Material, Mesh
from tsnn_lab.render._scene import Scene, chunk_pixels, expose

__all__ = ["Camera", "Material", "Mesh", "Scene", "chunk_pixels", "expose"]
