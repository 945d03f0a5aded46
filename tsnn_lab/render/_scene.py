"""A scene, and the exposure of its image in chunks of pixels (see recipes/film.slang)."""

import copy
import numbers
from collections.abc import Callable, Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from tsnn_lab.base import (
    DataWarning,
    Floats,
    InputError,
    PathLike,
    Seed,
    as_path,
    check_choice,
    check_int,
    check_size,
    draw_key,
    generator,
    warn,
)
from tsnn_lab.data import EnvironmentMap, Pixels
from tsnn_lab.render import _built_in, _tables
from tsnn_lab.render._geometry import Geometry
from tsnn_lab.render._gltf import read_gltf
from tsnn_lab.render._maps import MapTable
from tsnn_lab.render._obj import read_obj
from tsnn_lab.render._parts import AnyMaterial, Camera, Light, Mesh, PBRMaterial, triple
from tsnn_lab.runtime import (
    Arguments,
    Device,
    DeviceArray,
    KernelSpec,
    Output,
    buffer_on,
    get_device,
    output_array,
    takes_cuda_arrays,
)

Sky = EnvironmentMap | ArrayLike | PathLike | None
RENDER = KernelSpec("recipes/render.slang", "render")
_MAX_CHUNK = 1 << 22


class Scene:
    """Triangle meshes, lights and a camera, with a path tracer to render them.

    Args:
        meshes: A dict of `Mesh` by name. Those whose material emits are the lamps.
        camera: By default it looks at the whole scene from +z.
        environment: An `EnvironmentMap`, an image or its path, or one colour for all directions.
        lights: A dict of `Light` by name.

    >>> scene = Scene.cornell_box().move("light", (0.3, 0, 0))
    >>> scene.render(size=(32, 24), spp=4, seed=0).shape
    (24, 32, 3)
    """

    def __init__(
        self,
        meshes: Mapping[str, Mesh],
        camera: Camera | None = None,
        environment: Sky = None,
        lights: Mapping[str, Light] | None = None,
    ) -> None:
        given = meshes.values() if isinstance(meshes, Mapping) else ()
        if not given or not all(isinstance(mesh, Mesh) for mesh in given):
            raise InputError("meshes must be a dict of at least one Mesh by name.")
        if environment is not None and not isinstance(environment, EnvironmentMap):
            if isinstance(environment, numbers.Real) or np.asarray(environment).shape == (3,):
                environment = np.full((1, 1, 3), environment, float)
            environment = EnvironmentMap(environment)
        lights = {} if lights is None else lights
        if not (isinstance(lights, Mapping) and all(isinstance(n, Light) for n in lights.values())):
            raise InputError("lights must be a dict of Light by name.")
        self._environment: EnvironmentMap | None = environment
        self._sky, self._maps = _tables.environment_tables(environment), MapTable.of([])
        self._buffers: dict[Device, _tables.Uploads] = {}
        self._change(dict(meshes), dict(lights), Geometry.of(list(given)))
        is_sky_lit = np.asarray(self._sky["pixels"]).any()
        if not (self.tables["lampCount"] or self.tables["punctualShare"] or is_sky_lit):
            warn(
                "The scene has no light, so it will render black. Give a material an emission (Ke "
                "in an MTL file), or pass environment=.",
                DataWarning,
            )
        centre, radius = self.bounds.mean(axis=1), np.linalg.norm(np.ptp(self.bounds, axis=1)) / 2
        eye = centre + np.array([0, 0, 3 * radius])
        self.camera = Camera(eye, centre) if camera is None else camera

    @classmethod
    def from_file(
        cls,
        path: PathLike,
        camera: Camera | None = None,
        environment: Sky = None,
        *,
        materials: Mapping[str, AnyMaterial] | None = None,
    ) -> Self:
        """A glTF, GLB or OBJ file. One that has no light gets a white sky.

        `camera` is by default the file's first. A material that the renderer cannot show, such as
        one with a clear coat, is refused. `materials` replaces those of the file by name.
        """
        file, given = as_path(path), _checked_materials(materials)
        if file.suffix.lower() == ".obj":
            meshes, lights = read_obj(file, given), dict[str, Light]()
        elif file.suffix.lower() in (".gltf", ".glb"):
            meshes, lights, own = read_gltf(file, given, wants_camera=camera is None)
            camera = camera or own
        else:
            raise InputError(f"{file} must be a .gltf, .glb or .obj file. Export it as one.")
        is_lit = lights or any(np.any(mesh.material.emission) for mesh in meshes.values())
        return cls(meshes, camera, 1 if environment is None and not is_lit else environment, lights)

    @classmethod
    def from_obj(
        cls,
        path: PathLike,
        camera: Camera | None = None,
        environment: Sky = None,
        *,
        materials: Mapping[str, AnyMaterial] | None = None,
    ) -> Self:
        """As `from_file`, for a Wavefront OBJ file of any name. It adds no sky."""
        return cls(read_obj(as_path(path), _checked_materials(materials)), camera, environment)

    @classmethod
    def cornell_box(cls) -> Self:
        """Two blocks between a red and a green wall, under a lamp named "light"."""
        return cls(*_built_in.cornell_box())

    @classmethod
    def indirect_room(cls) -> Self:
        """A closed room whose lamp, "light", is behind a screen. Some of it is glossy."""
        return cls(*_built_in.indirect_room())

    @property
    def meshes(self) -> Mapping[str, Mesh]:
        return MappingProxyType(self._meshes)

    @property
    def lights(self) -> Mapping[str, Light]:
        return MappingProxyType(self._lights)

    @property
    def environment(self) -> EnvironmentMap | None:
        return self._environment

    @property
    def bounds(self) -> Floats:
        """The lowest and highest of each coordinate, (3, 2)."""
        each = np.array([mesh.bounds for mesh in self._meshes.values()])
        return np.column_stack([each[..., 0].min(axis=0), each[..., 1].max(axis=0)])

    @property
    def camera(self) -> Camera:
        """Assign another to move it."""
        return self._camera

    @camera.setter
    def camera(self, camera: Camera) -> None:
        if not isinstance(camera, Camera):
            raise InputError(f"camera must be a Camera, got {camera!r}.")
        self._camera = camera

    def seen_by(self, camera: Camera) -> Self:
        """A copy with another camera. It shares the triangles, until either is changed."""
        twin = copy.copy(self)
        twin.camera, twin._uploaded, twin._buffers = camera, self._uploaded, self._buffers
        return twin

    def move(self, name: str, offset: ArrayLike) -> Self:
        """Shift a mesh or a light. "chair" also stands for "chair/seat" and "chair/legs"."""
        step, meshes, lights = (
            np.array(triple("offset", offset)),
            {**self._meshes},
            {**self._lights},
        )
        if name in lights and (light := lights[name]).position is not None:
            lights[name] = replace(light, position=light.position + step)
        chosen = {} if name in lights and name not in meshes else self._named(name)
        meshes |= {
            n: replace(meshes[n], vertices=meshes[n].vertices + step) for n in chosen.values()
        }
        geometry = self._geometry
        self._change(
            meshes,
            lights,
            geometry.with_moved([*meshes.values()], [*chosen]) if chosen else geometry,
        )
        return self

    def set_material(self, name: str, material: AnyMaterial) -> Self:
        """Give a mesh another material. `name` is as for `move`."""
        chosen = self._named(name)
        meshes = self._meshes | {
            n: replace(self._meshes[n], material=material) for n in chosen.values()
        }
        self._change(
            meshes, self._lights, self._geometry.with_materials([*meshes.values()], [*chosen])
        )
        return self

    def _named(self, name: str) -> dict[int, str]:
        """The meshes that a name stands for, by their numbers."""
        parts = {i: n for i, n in enumerate(self._meshes) if str(n).startswith(f"{name}/")}
        if parts and name not in self._meshes:
            return parts
        return {[*self._meshes].index(check_choice("name", name, self._meshes)): name}

    def _change(
        self, meshes: dict[str, Mesh], lights: dict[str, Light], geometry: Geometry
    ) -> None:
        materials = [mesh.material for mesh in meshes.values()]
        maps = [own.surface_maps for own in materials if isinstance(own, PBRMaterial)]
        if not self._maps.places.keys() >= set(maps):
            self._maps = MapTable.of(maps)
        self._meshes, self._lights, self._geometry = meshes, lights, geometry
        parts = [*meshes.values()], [*lights.values()], geometry, self._maps, self._sky
        self.tables = _tables.scene_tables(*parts, self.bounds)
        """The scene as the kernels read it. Every change makes a new dict."""
        self._uploaded: dict[Device, Arguments] = {}
        self._buffers = dict(self._buffers)

    @takes_cuda_arrays
    def render(
        self,
        size: int | tuple[int, int] = (256, 256),
        spp: int = 16,
        *,
        seed: Seed = None,
        device: str | None = None,
        out: Output | None = None,
    ) -> Output:
        """Linear radiance, (height, width, 3) float32, from `spp` paths a pixel.

        `size` is (width, height). The device is chosen as it is for a model, or is that of `out`.
        """
        device = out.device if device is None and isinstance(out, DeviceArray) else device
        target, size = get_device(device), check_size(size)
        [kernel] = target.kernels(RENDER)
        launch = kernel.bind(
            {"frame": self.frame_arguments(target, size, draw_key(generator(seed)))}
        )
        launch.uneven = True

        def add_sample(film: Arguments, pixels: int) -> None:
            launch.update({"film": film, "frame": {"index": film["samples"]}}).run(pixels)

        return expose(target, size, spp, out, add_sample)

    def frame_arguments(
        self, device: Device, size: tuple[int, int], key: tuple[int, int]
    ) -> Arguments:
        """For a kernel of your own: the fields of `Frame` in tsnn/rendering/path.slang."""
        if device not in self._uploaded:
            earlier, self._buffers[device] = self._buffers.get(device, {}), {}
            self._uploaded[device] = _tables.upload(
                device, self.tables, earlier, self._buffers[device]
            )
        camera = self._camera._arguments(size[0] / size[1])
        return {"scene": self._uploaded[device], "camera": camera, "size": size, "key": key}

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_uploaded": {}, "_buffers": {}}

    def __repr__(self) -> str:
        names = list(self._meshes) if len(self._meshes) <= 20 else f"{len(self._meshes):,} meshes"
        return f"Scene({self.tables['triangleCount']:,} triangles in {names})"


def _checked_materials(materials: object) -> Mapping[str, AnyMaterial]:
    if not isinstance(materials, Mapping | None):
        raise InputError(f"materials must be a dict of Material by name, got {materials!r}.")
    return materials or {}


def chunk_pixels(device: Device, size: tuple[int, int]) -> int:
    return min(size[0] * size[1], device.launch_samples, _MAX_CHUNK)


def expose(
    device: Device,
    size: tuple[int, int],
    spp: int,
    out: Output | None,
    add_sample: Callable[[Arguments, int], None],
) -> Output:
    """`add_sample` gets the fields of `Film` and a count of pixels, and adds a sample to each."""
    spp = check_int("spp", spp, 1, 1 << 24)
    image = output_array(out, (size[1], size[0], 3), np.float32)
    total, chunk = size[0] * size[1], chunk_pixels(device, size)
    on_device = isinstance(image, DeviceArray)
    if isinstance(image, DeviceArray):
        buffer = buffer_on(device, image, "out")
    else:
        buffer = device.allocate(12 * chunk)
    for first in range(0, total, chunk):
        count = min(chunk, total - first)
        pixels = {"values": buffer, "first": first * on_device, "columns": 3}
        film = {"pixels": pixels, "range": {"first": first, "count": count}}
        for sample in range(spp):
            with device.lock:
                add_sample({**film, "samples": sample}, count)
        if isinstance(image, np.ndarray):
            image.reshape(-1)[3 * first :][: 3 * count] = buffer.read(np.float32, 3 * count)
    return image


def exposure_of(picture: Pixels) -> float:
    """The exposure that brings the middle of the lit pixels to a middle grey."""
    lit = picture.mean(axis=2)[picture.any(axis=2)]
    return 0.18 / float(np.median(lit)) if len(lit) else 1.0
