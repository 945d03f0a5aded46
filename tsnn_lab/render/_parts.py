"""What a scene is made of."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from tsnn_lab.base import Floats, Indices, InputError, check_float
from tsnn_lab.data import real_array

Triple = Sequence[float] | Floats
_LARGEST = 1e12


def triple(name: str, value: object) -> tuple[float, ...]:
    array = real_array(value, name)
    if array.shape != (3,) or not (np.abs(array.astype(float)) < _LARGEST).all():
        raise InputError(f"{name} must be three finite numbers, got {value!r}.")
    return tuple(map(float, array))


@dataclass(frozen=True)
class Camera:
    """A pinhole at `eye` that looks at `target`. `fov` is vertical, in degrees."""

    eye: Triple
    target: Triple
    fov: float = 40.0
    up: Triple = (0.0, 1.0, 0.0)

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
        vectors = {
            "eye": self.eye,
            "forward": forward,
            "right": half * aspect * right,
            "up": up,
        }
        return {name: (*map(float, vector), 0.0) for name, vector in vectors.items()}


def _unit(vector: Floats) -> Floats:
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

    diffuse: float | Triple = 0.7
    specular: float | Triple = 0.0
    roughness: float = 0.5
    emission: float | Triple = 0.0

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


_GREY = Material()


@dataclass(frozen=True, eq=False, init=False)
class Mesh:
    """Triangles of one material.

    Args:
        vertices: (n, 3).
        faces: (m, 3) numbers of vertices, from 0.
        material: What they are made of.
        normals: (n, 3) for smooth shading. Without them, or where they are zero, faces are flat.
    """

    vertices: Floats = field(repr=False)
    faces: Indices = field(repr=False)
    material: Material
    normals: Floats = field(repr=False)

    def __init__(
        self,
        vertices: ArrayLike,
        faces: ArrayLike,
        material: Material = _GREY,
        normals: ArrayLike | None = None,
    ) -> None:
        vertices = np.array(real_array(vertices, "vertices"), float)
        normals = np.array(
            0 * vertices if normals is None else real_array(normals, "normals"), float
        )
        faces = real_array(faces, "faces")
        for name, array in (("vertices", vertices), ("normals", normals)):
            if array.shape != (*vertices.shape[:1], 3) or not (np.abs(array) < _LARGEST).all():
                raise InputError(f"{name} must be finite, of shape (n, 3); got {array.shape}.")
        if faces.shape[1:] != (3,) or not np.isin(faces, range(len(vertices))).all():
            raise InputError(f"faces must be (m, 3) numbers from 0 to {len(vertices) - 1}.")
        if not isinstance(material, Material):
            raise InputError(f"material must be a Material, got {material!r}.")
        arrays = {"vertices": vertices, "faces": np.array(faces, np.intp), "normals": normals}
        for array in arrays.values():
            array.flags.writeable = False
        vars(self).update(arrays, material=material)
