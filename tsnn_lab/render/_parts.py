"""What a scene is made of."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from tsnn_lab.base import Floats, Indices, InputError, check_flag, check_float
from tsnn_lab.data import real_array
from tsnn_lab.render._maps import Maps

Triple = Sequence[float] | Floats
MAX_TRIANGLES = 1 << 22
_LARGEST = 1e12


def triple(name: str, value: object) -> tuple[float, ...]:
    array = real_array(value, name)
    if array.shape != (3,) or not (np.abs(array.astype(float)) < _LARGEST).all():
        raise InputError(f"{name} must be three finite numbers, got {value!r}.")
    return tuple(map(float, array))


def _colour(name: str, value: object, most: float = math.inf) -> tuple[float, ...]:
    colour = triple(name, [value] * 3 if np.ndim(value) == 0 else value)  # type: ignore[arg-type]
    if min(colour) < 0 or max(colour) > most:
        limit = "not be negative" if most == math.inf else f"be from 0 to {most:g}"
        raise InputError(f"{name} must {limit}, got {value!r}.")
    return colour


def _share(name: str, value: object) -> float:
    return check_float(name, value, zero_allowed=True, below=1.000001)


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

    def direction(self, across: float, down: float) -> Floats:
        """The unit direction through a place of a square image, from 0 to 1 from the top left."""
        _, forward, right, up = np.array([*self._arguments(1).values()])[:, :3]
        return _unit(forward + (2 * across - 1) * right + (1 - 2 * down) * up)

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
            object.__setattr__(self, name, _colour(name, getattr(self, name)))
        _share("roughness", self.roughness)
        if np.add(self.diffuse, self.specular).max() > 1 + 1e-6:
            raise InputError(
                "diffuse + specular must be at most 1, or the surface would add light."
            )


@dataclass(frozen=True)
class PBRMaterial:
    """glTF's material: a metal, or a coated diffuse base or glass, with Fresnel's reflectance.

    A colour is linear RGB, or one number. A map multiplies its factor, which is then 1 by default.

    Args:
        base_color: By default 0.8.
        metallic: From 0 to 1, and by default 0.
        roughness: From 0 to 1, and by default 0.5. GGX's alpha is its square.
        emission: The radiance from the front, where a face's corners run anticlockwise.
        maps: A fitted `NeuralTexture`, a folder of maps, a dict of images by name, or one image of
            the base colour. Names such as "base_color", "roughness", "metallic", "normal",
            "opacity" and "emission" say what each is. Colours are sRGB.
        transmission: 1 for glass, which the base colour tints.
        ior: The index of refraction.
        solid: Whether glass fills a closed mesh, or is a thin sheet that bends no ray.
        absorption: Solid glass lets through exp(-absorption * distance).
        specular: Scales the reflection of what is neither metal nor glass, from 0 to 1.
        specular_color: Tints that reflection, as it is seen head-on.
        opacity: The share of the rays that the surface stops.
        alpha_cutoff: If given, it is solid where the opacity reaches this, and absent elsewhere.
        normal_scale: Scales the slopes of the normal map.
        two_sided: Whether the back emits too.

    >>> PBRMaterial(base_color=1, roughness=0, transmission=1).ior
    1.5
    """

    base_color: float | Triple | None = None
    metallic: float | None = None
    roughness: float | None = None
    emission: float | Triple | None = None
    maps: object = None
    _: KW_ONLY
    transmission: float = 0.0
    ior: float = 1.5
    solid: bool = True
    absorption: float | Triple = 0.0
    specular: float = 1.0
    specular_color: float | Triple = 1.0
    opacity: float = 1.0
    alpha_cutoff: float | None = None
    normal_scale: float = 1.0
    two_sided: bool = False

    def __post_init__(self) -> None:
        own = vars(self)
        own["maps"] = Maps.of(self.maps)
        for name, usual in {
            "base_color": 0.8,
            "metallic": 0,
            "roughness": 0.5,
            "emission": 0,
        }.items():
            if own[name] is None:
                own[name] = 1 if name in self.surface_maps.by_role else usual
        own["base_color"] = _colour("base_color", self.base_color, 1)
        own |= {n: _colour(n, own[n]) for n in ("emission", "absorption", "specular_color")}
        shares = "metallic", "roughness", "transmission", "specular", "opacity"
        own |= {name: _share(name, own[name]) for name in shares}
        own |= {name: check_flag(name, own[name]) for name in ("solid", "two_sided")}
        own["ior"] = check_float("ior", self.ior, below=1e6)
        own["normal_scale"] = triple("normal_scale", [self.normal_scale] * 3)[0]
        if self.alpha_cutoff is not None:
            own["alpha_cutoff"] = check_float("alpha_cutoff", self.alpha_cutoff, zero_allowed=True)

    @property
    def surface_maps(self) -> Maps:
        assert isinstance(self.maps, Maps)
        return self.maps

    @property
    def has_holes(self) -> bool:
        return (
            self.opacity < max(self.alpha_cutoff or 0, 1) or "opacity" in self.surface_maps.by_role
        )


AnyMaterial = Material | PBRMaterial
_GREY = Material()


def refuse_lacking(file: Path, needs: Mapping[str, Sequence[str]]) -> None:
    """`needs` has, for each of a file's materials, the features that the renderer lacks."""
    if faults := [f"{name!r} needs {' and '.join(own)}" for name, own in needs.items() if own]:
        raise InputError(
            f"{file} has materials that the renderer cannot show: {'; '.join(faults)}. Give each a "
            "stand-in with materials={name: tl.PBRMaterial(...)}."
        )


@dataclass(frozen=True)
class Light:
    """A light without a size, which the camera does not see: a point, a spot or a sun.

    Args:
        intensity: Linear RGB, or one number. It is the irradiance at a distance of 1.
        position: Where it is. A light without one is a sun.
        direction: The way that a sun or a spot shines.
        cone: For a spot, the angles from its axis where it starts to fade and ends, in degrees.
        range: The distance at which it has faded out, if any.

    >>> Light(3, direction=(0, -2, 0)).direction
    (0.0, -1.0, 0.0)
    """

    intensity: float | Triple
    position: Triple | None = None
    direction: Triple | None = None
    cone: tuple[float, float] | None = None
    range: float | None = None

    def __post_init__(self) -> None:
        own = vars(self)
        own["intensity"] = _colour("intensity", self.intensity)
        if self.position is not None:
            own["position"] = triple("position", self.position)
        if self.direction is not None:
            if not any(way := triple("direction", self.direction)):
                raise InputError("A light's direction must not be zero.")
            own["direction"] = tuple(_unit(np.array(way)).tolist())
        given = self.position is not None, self.direction is not None, self.cone is not None
        if given not in ((True, False, False), (False, True, False), (True, True, True)):
            raise InputError(
                "A light needs a position, or a direction, or for a spot both of them and a cone."
            )
        if self.cone is not None:
            cone = real_array(self.cone, "cone")
            if cone.shape != (2,) or not (0 <= cone[0] <= cone[1] <= 180 and cone[1] > 0):
                raise InputError(f"cone must be two rising angles up to 180, got {self.cone!r}.")
            own["cone"] = tuple(map(float, cone))
        if self.range is not None:
            own["range"] = check_float("range", self.range)


@dataclass(frozen=True, eq=False, init=False)
class Mesh:
    """Triangles of one material.

    Args:
        vertices: (n, 3).
        faces: (m, 3) numbers of vertices, from 0.
        material: A `Material` or a `PBRMaterial`.
        normals: (n, 3) for smooth shading. Without them, or where they are zero, faces are flat.
        uv: (n, 2) places in the material's maps, which run from 0 to 1 from the top left.
        colors: (n, 3) linear colours from 0 to 1, which multiply the diffuse or base colour.
    """

    vertices: Floats = field(repr=False)
    faces: Indices = field(repr=False)
    material: AnyMaterial
    normals: Floats = field(repr=False)
    uv: Floats | None = field(repr=False)
    colors: Floats | None = field(repr=False)

    def __init__(
        self,
        vertices: ArrayLike,
        faces: ArrayLike,
        material: AnyMaterial = _GREY,
        normals: ArrayLike | None = None,
        uv: ArrayLike | None = None,
        colors: ArrayLike | None = None,
    ) -> None:
        points = real_array(vertices, "vertices")
        normals = np.zeros(points.shape) if normals is None else normals
        given = {"vertices": points, "normals": normals, "uv": uv, "colors": colors}
        arrays = {n: np.array(real_array(a, n), float) for n, a in given.items() if a is not None}
        for name, array in arrays.items():
            columns = 2 if name == "uv" else 3
            if array.shape != (*points.shape[:1], columns) or not (np.abs(array) < _LARGEST).all():
                raise InputError(
                    f"{name} must be finite, of shape (n, {columns}); got {array.shape}."
                )
        if colors is not None and (np.abs(arrays["colors"] - 0.5) > 0.5).any():
            raise InputError("colors must be from 0 to 1.")
        faces = real_array(faces, "faces")
        is_whole = faces.dtype.kind != "f" or (faces == np.floor(faces)).all()
        if faces.shape[1:] != (3,) or not (
            is_whole and ((faces >= 0) & (faces < len(points))).all()
        ):
            raise InputError(f"faces must be (m, 3) numbers from 0 to {len(points) - 1}.")
        if not isinstance(material, AnyMaterial):
            raise InputError(f"material must be a Material or a PBRMaterial, got {material!r}.")
        if uv is None and isinstance(material, PBRMaterial) and material.surface_maps.by_role:
            raise InputError("A material with maps needs a mesh that has uv.")
        arrays["faces"] = np.array(faces, np.intp)
        for array in arrays.values():
            array.flags.writeable = False
        vars(self).update(given | arrays, material=material)

    @functools.cached_property
    def bounds(self) -> Floats:
        """The lowest and highest of each coordinate of its faces, (3, 2)."""
        is_used = np.zeros(len(self.vertices), bool)
        is_used[self.faces] = True
        axes = self.vertices[is_used].T
        return np.array([(axis.min(initial=np.inf), axis.max(initial=-np.inf)) for axis in axes])
