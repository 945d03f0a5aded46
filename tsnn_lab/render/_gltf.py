"""The meshes, lights and camera of a glTF or GLB file, in the space of its scene."""

import itertools
import struct
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tsnn_lab.base import Floats, Indices, InputError, check_choice
from tsnn_lab.render._gltf_file import GltfFile, extension
from tsnn_lab.render._gltf_materials import GltfMaterial
from tsnn_lab.render._parts import MAX_TRIANGLES, AnyMaterial, Camera, Light, Mesh, refuse_lacking

_LIGHTS, _INSTANCES = "KHR_lights_punctual", "EXT_mesh_gpu_instancing"
_KNOWN = (_LIGHTS, _INSTANCES, "EXT_texture_webp", "KHR_mesh_quantization", "KHR_texture_transform")
_TRIANGLES, _STRIP, _FAN = 4, 5, 6
_MOST_MESHES = 100_000
_DAMAGE = (LookupError, TypeError, AttributeError, ValueError, ArithmeticError, struct.error)


class Contents(NamedTuple):
    meshes: dict[str, Mesh]
    lights: dict[str, Light]
    camera: Camera | None


def read_gltf(path: Path, given: Mapping[str, AnyMaterial], wants_camera: bool) -> Contents:
    """Materials in `given` replace the file's own."""
    try:
        with np.errstate(invalid="ignore"):  # a Mesh refuses what is not finite
            return _Reader(GltfFile(path), given).contents(wants_camera)
    except InputError as error:
        raise error if str(path) in str(error) else InputError(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (*_DAMAGE, RecursionError) as error:
        raise InputError(f"{path} is damaged, or is no glTF 2 file: {error!r}") from error


class _Reader:
    def __init__(self, file: GltfFile, given: Mapping[str, AnyMaterial]) -> None:
        self._file, self._document, self._given = file, file.document, given
        self._array = cache(file.array)
        self._own = cache(lambda index: GltfMaterial(file, index))
        self._material = cache(lambda i: given.get(self._own(i).name) or self._own(i).material())
        for name in self._document.extensionsRequired:
            if name not in _KNOWN and not name.startswith("KHR_materials_"):
                raise InputError(f"{file.path} needs the extension {name}. Export it without that.")
        self._places = self._world_matrices()

    def _world_matrices(self) -> dict[int, Floats]:
        """Those of the scene's nodes, parents first."""
        document, places = self._document, dict[int, Floats]()
        if document.scenes:
            roots = document.scenes[document.scene or 0].nodes
        else:
            children = {child for node in document.nodes for child in node.children}
            roots = [i for i in range(len(document.nodes)) if i not in children]
        waiting = [(index, np.eye(4)) for index in reversed(roots)]
        while waiting:
            index, parent = waiting.pop()
            if index in places:
                raise ValueError(f"node {index} has two parents, or is its own ancestor")
            node = document.nodes[index]
            if node.matrix:
                places[index] = parent @ np.reshape(node.matrix, (4, 4)).T
            else:
                places[index] = parent @ _matrix(node.translation, node.rotation, node.scale)
            waiting += [(child, places[index]) for child in reversed(node.children)]
        return places

    def contents(self, wants_camera: bool) -> Contents:
        nodes = [(i, self._document.nodes[i]) for i in self._places]
        shown = [(i, node) for i, node in nodes if node.mesh is not None]
        self._check([node for _, node in shown])
        found, taken = Contents({}, {}, None), dict[str, Iterator[int]]()

        def unique(name: str) -> str:
            wanted, numbers = name, taken.setdefault(name, itertools.count(2))
            while name in found.meshes or name in found.lights:
                name = f"{wanted} {next(numbers)}"
            return name

        for index, node in shown:
            mesh = self._document.meshes[node.mesh]
            name, is_alone = node.name or mesh.name or f"node {index}", len(mesh.primitives) == 1
            for part in mesh.primitives:
                if part.attributes.POSITION is not None:
                    own = name if is_alone else f"{name}/{self._own(part.material).name}"
                    found.meshes[unique(own)] = self._mesh(index, part)
        for index, node in nodes:
            if reference := extension(node, _LIGHTS):
                light = extension(self._document, _LIGHTS)["lights"][reference["light"]]
                name = unique(node.name or light.get("name") or f"node {index}")
                found.lights[name] = _light(light, self._places[index])
        if not found.meshes:
            raise InputError(f"{self._file.path} has no mesh in its scene.")
        cameras = [(i, node) for i, node in nodes if node.camera is not None and wants_camera]
        return found._replace(camera=self._camera(cameras) if cameras else None)

    def _check(self, nodes: list[Any]) -> None:
        """Refuse what cannot be rendered, before any of it is read."""
        document, path, triangles, used = self._document, self._file.path, 0, {}
        for node in nodes:
            instances = extension(node, _INSTANCES).get("attributes", {})
            copies = max((document.accessors[i].count for i in instances.values()), default=1)
            for part in (mesh := document.meshes[node.mesh]).primitives:
                if part.mode not in (None, _TRIANGLES, _STRIP, _FAN):
                    raise InputError(
                        f"The mesh {mesh.name or node.mesh!r} of {path} has points or lines, which "
                        "the renderer cannot show. Export it without them."
                    )
                corners = part.attributes.POSITION if part.indices is None else part.indices
                count = 0 if corners is None else document.accessors[corners].count
                triangles += copies * (count - 2 if part.mode in (_STRIP, _FAN) else count // 3)
                used[part.material] = self._own(part.material)
        if triangles > MAX_TRIANGLES or len(nodes) > _MOST_MESHES:
            raise InputError(
                f"{path} has {triangles:,} triangles in {len(nodes):,} meshes. The limits are "
                f"{MAX_TRIANGLES:,} and {_MOST_MESHES:,}."
            )
        for name in self._given:
            check_choice("Each name in materials", name, [own.name for own in used.values()])
        wanted = [own for own in used.values() if own.name not in self._given]
        refuse_lacking(path, {own.name: own.lacking() for own in wanted if own.lacking()})

    def _mesh(self, index: int, part: Any) -> Mesh:
        node, named, own = self._document.nodes[index], part.attributes, self._own(part.material)

        def attribute(name: str) -> Floats | None:
            accessor = getattr(named, name, None)
            return None if accessor is None else self._array(accessor)

        points, normals = self._array(named.POSITION), attribute("NORMAL")
        normals = 0 * points if normals is None else normals
        weights = getattr(node, "weights", None) or self._document.meshes[node.mesh].weights or []
        for weight, target in zip(weights, part.targets or [], strict=False):
            moves = target if isinstance(target, dict) else vars(target)
            points, normals = (
                values + weight * self._array(moves[name])
                if moves.get(name) is not None
                else values
                for name, values in (("POSITION", points), ("NORMAL", normals))
            )
        corners = np.arange(len(points)) if part.indices is None else self._array(part.indices)
        faces = _faces(corners.ravel().astype(np.intp), part.mode)
        uv, colours = attribute(f"TEXCOORD_{min(own.uv_sets, default=0)}"), attribute("COLOR_0")
        if uv is None and own.uv_sets and own.name not in self._given:
            refuse_lacking(self._file.path, {own.name: ["uv, which its mesh lacks"]})
        is_faded = colours is not None and (colours[:, 3:] < 1).any()
        if is_faded and not (own.is_opaque or own.name in self._given):
            refuse_lacking(self._file.path, {own.name: ["an opacity for each vertex"]})
        placed = [
            _placed(matrix, points, normals, faces) for matrix in self._matrices(index, named)
        ]
        return Mesh(
            np.concatenate([points for points, _, _ in placed]),
            np.concatenate([own + i * len(points) for i, (_, _, own) in enumerate(placed)]),
            self._material(part.material),
            np.concatenate([normals for _, normals, _ in placed]),
            uv=None if uv is None else np.tile(np.nan_to_num(uv), (len(placed), 1)),
            colors=None
            if colours is None
            else np.tile(colours[:, :3].clip(0, 1), (len(placed), 1)),
        )

    def _matrices(self, index: int, named: Any) -> list[Floats]:
        """One for each instance. That of a skinned mesh has one for each vertex."""
        node, place = self._document.nodes[index], self._places[index]
        if node.skin is not None and named.JOINTS_0 is not None:
            skin = self._document.skins[node.skin]
            joints = np.array([self._places[joint] for joint in skin.joints])
            if skin.inverseBindMatrices is not None:
                binds = self._array(skin.inverseBindMatrices).reshape(-1, 4, 4).swapaxes(1, 2)
                joints = joints @ binds[: len(joints)]
            numbers, weights = (
                np.hstack(
                    [self._array(i) for n, i in sorted(vars(named).items()) if n.startswith(kind)]
                )
                for kind in ("JOINTS_", "WEIGHTS_")
            )
            return [np.einsum("nk,nkij->nij", weights, joints[numbers.astype(np.intp)])]
        if not (given := extension(node, _INSTANCES).get("attributes")):
            return [place]
        names = "TRANSLATION", "ROTATION", "SCALE"
        columns = [
            self._array(given[n]).tolist() if n in given else itertools.repeat(None) for n in names
        ]
        count = self._document.accessors[next(iter(given.values()))].count
        return [
            place @ _matrix(*row) for row in itertools.islice(zip(*columns, strict=False), count)
        ]

    def _camera(self, nodes: list[tuple[int, Any]]) -> Camera:
        """The first with a perspective."""
        for index, node in nodes:
            if lens := self._document.cameras[node.camera].perspective:
                eye, back, up = self._places[index][:3, [3, 2, 1]].T
                reach = np.abs(eye).max() + 1
                return Camera(
                    eye, eye - reach * back / np.linalg.norm(back), np.degrees(lens.yfov), up
                )
        raise InputError(
            f"{self._file.path} has only orthographic cameras, and the renderer's has a "
            "perspective. Pass camera=tl.Camera(...)."
        )


def _matrix(translation: Any, rotation: Any, scale: Any) -> Floats:
    *axis, w = np.divide(rotation or [0, 0, 0, 1], np.linalg.norm(rotation or 1))
    turn, matrix = np.cross(np.eye(3), axis), np.eye(4)
    matrix[:3, :3] = (np.eye(3) + 2 * w * turn + 2 * turn @ turn) * (scale or 1)
    matrix[:3, 3] = translation or 0
    return matrix


def _faces(corners: Indices, mode: int | None) -> Indices:
    if mode not in (_STRIP, _FAN):
        return corners[: len(corners) // 3 * 3].reshape(-1, 3)
    i = np.arange(len(corners) - 2)
    return corners[
        np.c_[i, i + 1 + i % 2, i + 2 - i % 2] if mode == _STRIP else np.c_[0 * i, i + 1, i + 2]
    ]


def _placed(
    matrix: Floats, points: Floats, normals: Floats, faces: Indices
) -> tuple[Floats, Floats, Indices]:
    """A mirror would turn the faces inside out, so it reverses their corners."""
    linear = matrix[..., :3, :3]
    # The cofactors move normals as the inverse transpose would, and exist for any matrix.
    cofactors = np.cross(np.roll(linear, -1, axis=-2), np.roll(linear, -2, axis=-2))
    sign = -1 if np.median(np.linalg.det(linear)) < 0 else 1

    def moved(by: Floats, rows: Floats) -> Floats:
        return np.asarray(rows @ by.T if by.ndim == 2 else np.einsum("nij,nj->ni", by, rows))

    return (
        moved(linear, points) + matrix[..., :3, 3],
        sign * moved(cofactors, normals),
        faces[:, ::sign],
    )


def _light(own: dict[str, Any], place: Floats) -> Light:
    intensity = np.multiply(own.get("color", 1), own.get("intensity", 1))
    if own["type"] == "directional":
        return Light(intensity, direction=-place[:3, 2])
    if own["type"] == "point":
        return Light(intensity, place[:3, 3], range=own.get("range") or None)
    spot = own.get("spot", {})
    inner, outer = np.degrees(
        [spot.get("innerConeAngle", 0), spot.get("outerConeAngle", np.pi / 4)]
    )
    cone = min(inner, outer), outer
    return Light(intensity, place[:3, 3], -place[:3, 2], cone, own.get("range") or None)
