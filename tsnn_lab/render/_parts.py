"""What a scene is made of."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.base._checks import check_float
from tsnn_lab.base._errors import InputError
from tsnn_lab.data._table import real_array

_LARGEST = 1e12


def triple(name: str, value: Any) -> tuple[float, ...]:
    array = real_array(value, name)
    if array.shape != (3,) or not (np.abs(array.astype(float)) < _LARGEST).all():
        raise InputError(f"{name} must be three finite numbers, got {value!r}.")
    return tuple(map(float, array))


@dataclass(frozen=True)
class Camera:
    """A pinhole at `eye` that looks at `target`. `fov` is vertical, in degrees."""

    eye: Any
    target: Any
    fov: float = 40.0
    up: Any = (0.0, 1.0, 0.0)

    def __post_init__(self) -> None:
        for name in ("eye", "target", "up"):
            object.__setattr__(self, name, triple(name, getattr(self, name)))
        check_float("fov", self.fov, below=180)
        if not np.cross(np.subtract(self.target, self.eye), self.up).any():
            raise InputError("A camera's target must differ from its eye, and not lie along up=.")

    def _arguments(self, aspect: float) -> dict[str, tuple[float, ...]]:
        """`Camera` of rendering/scene.slang."""
        forward = _unit(np.subtract(self.target, self.eye))
        right, half = _unit(np.cross(forward, self.up)), math.tan(math.radians(self.fov) / 2)
        up = half * np.cross(right, forward)
        vectors = {"eye": self.eye, "forward": forward, "right": half * aspect * right, "up": up}
        return {name: (*map(float, vector), 0.0) for name, vector in vectors.items()}


def _unit(vector: NDArray[Any]) -> NDArray[np.float64]:
    return np.asarray(vector / np.linalg.norm(vector))


@dataclass(frozen=True)
class Material:
    """A diffuse lobe plus a GGX lobe, on both sides. Each colour is linear RGB, or one number.

    Args:
        diffuse: The diffuse albedo.
        specular: The GGX lobe's reflectance, at every angle. Both add up to at most 1.
        roughness: From 0 to 1. GGX's alpha is its square.
        emission: The radiance from the front, where a face's corners run anticlockwise.
    """

    diffuse: Any = 0.7
    specular: Any = 0.0
    roughness: float = 0.5
    emission: Any = 0.0

    def __post_init__(self) -> None:
        for name in ("diffuse", "specular", "emission"):
            value = getattr(self, name)
            colour = triple(name, [value] * 3 if np.ndim(value) == 0 else value)
            if min(colour) < 0:
                raise InputError(f"{name} must not be negative, got {value!r}.")
            object.__setattr__(self, name, colour)
        check_float("roughness", self.roughness, zero_allowed=True, below=1.000001)
        if np.add(self.diffuse, self.specular).max() > 1 + 1e-6:
            raise InputError(
                "diffuse + specular must be at most 1, or the surface would add light."
            )


@dataclass(frozen=True, eq=False)
class Mesh:
    """Triangles of one material.

    Args:
        vertices: (n, 3).
        faces: (m, 3) numbers of vertices, from 0.
        material: What they are made of.
        normals: (n, 3) for smooth shading. Without them, or where they are zero, faces are flat.
    """

    vertices: Any = field(repr=False)
    faces: Any = field(repr=False)
    material: Material = Material()
    normals: Any = field(default=None, repr=False)

    def __post_init__(self) -> None:
        vertices = np.array(real_array(self.vertices, "vertices"), np.float64)
        normals = 0 * vertices if self.normals is None else real_array(self.normals, "normals")
        faces = np.array(real_array(self.faces, "faces"))
        for name, array in (("vertices", vertices), ("normals", normals)):
            if array.shape != (*vertices.shape[:1], 3) or not (np.abs(array) < _LARGEST).all():
                raise InputError(f"{name} must be finite, of shape (n, 3); got {array.shape}.")
        if faces.shape[1:] != (3,) or not np.isin(faces, range(len(vertices))).all():
            raise InputError(f"faces must be (m, 3) numbers from 0 to {len(vertices) - 1}.")
        if not isinstance(self.material, Material):
            raise InputError(f"material must be a Material, got {self.material!r}.")
        arrays = {
            "vertices": vertices,
            "faces": faces.astype(np.intp),
            "normals": np.array(normals, float),
        }
        for name, array in arrays.items():
            array.flags.writeable = False
            object.__setattr__(self, name, array)
