"""A scene, and the exposure of its image in chunks of pixels (see recipes/film.slang)."""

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
from tsnn_lab.data import EnvironmentMap
from tsnn_lab.render import _built_in, _tables
from tsnn_lab.render._obj import read_obj
from tsnn_lab.render._parts import Camera, Material, Mesh, triple
from tsnn_lab.runtime import (
    Arguments,
    Device,
    DeviceArray,
    KernelSpec,
    Output,
    buffer_on,
    get_device,
    output_array,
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

    >>> scene = Scene.cornell_box().move("light", (0.3, 0, 0))
    >>> scene.render(size=(32, 24), spp=4, seed=0).shape
    (24, 32, 3)
    """

    def __init__(
        self, meshes: Mapping[str, Mesh], camera: Camera | None = None, environment: Sky = None
    ) -> None:
        given = meshes.values() if isinstance(meshes, Mapping) else ()
        if not given or not all(isinstance(mesh, Mesh) for mesh in given):
            raise InputError("meshes must be a dict of at least one Mesh by name.")
        if environment is not None and not isinstance(environment, EnvironmentMap):
            if isinstance(environment, numbers.Real) or np.asarray(environment).shape == (3,):
                environment = np.full((1, 1, 3), environment, float)
            environment = EnvironmentMap(environment)
        self._environment: EnvironmentMap | None = environment
        self._change(dict(meshes))
        if not (self.tables["lampCount"] or self.tables["environmentShare"]):
            warn(
                "The scene has no light, so it will render black. Give a material an emission (Ke "
                "in an MTL file), or pass environment=.",
                DataWarning,
            )
        centre, radius = self.bounds.mean(axis=1), np.linalg.norm(np.ptp(self.bounds, axis=1)) / 2
        eye = centre + np.array([0, 0, 3 * radius])
        self.camera = Camera(eye, centre) if camera is None else camera

    @classmethod
    def from_obj(
        cls,
        path: PathLike,
        camera: Camera | None = None,
        environment: Sky = None,
        *,
        materials: Mapping[str, Material] | None = None,
    ) -> Self:
        """A Wavefront OBJ file with its MTL files. Each material gives a mesh of its name.

        A material that the renderer cannot show, such as glass, is refused. `materials` replaces
        those of the file by name.
        """
        if not isinstance(materials, Mapping | None):
            raise InputError(f"materials must be a dict of Material by name, got {materials!r}.")
        return cls(read_obj(as_path(path), materials or {}), camera, environment)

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
    def environment(self) -> EnvironmentMap | None:
        return self._environment

    @property
    def bounds(self) -> Floats:
        """The lowest and highest of each coordinate, (3, 2)."""
        points = np.concatenate([m.vertices[m.faces.ravel()] for m in self._meshes.values()])
        return np.column_stack([points.min(axis=0), points.max(axis=0)])

    @property
    def camera(self) -> Camera:
        """Assign another to move it."""
        return self._camera

    @camera.setter
    def camera(self, camera: Camera) -> None:
        if not isinstance(camera, Camera):
            raise InputError(f"camera must be a Camera, got {camera!r}.")
        self._camera = camera

    def move(self, name: str, offset: ArrayLike) -> Self:
        """Shift one mesh, such as a lamp."""
        mesh = self._meshes[check_choice("name", name, self._meshes)]
        moved = replace(mesh, vertices=mesh.vertices + triple("offset", offset))
        self._change({**self._meshes, name: moved})
        return self

    def set_material(self, name: str, material: Material) -> Self:
        mesh = self._meshes[check_choice("name", name, self._meshes)]
        self._change({**self._meshes, name: replace(mesh, material=material)})
        return self

    def _change(self, meshes: dict[str, Mesh]) -> None:
        self.tables = _tables.scene_tables(list(meshes.values()), self._environment)
        """The scene as the kernels read it. Every change makes a new dict."""
        self._meshes = meshes
        self._uploaded: dict[Device, Arguments] = {}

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
            self._uploaded[device] = _tables.upload(device, self.tables)
        camera = self._camera._arguments(size[0] / size[1])
        return {"scene": self._uploaded[device], "camera": camera, "size": size, "key": key}

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_uploaded": {}}

    def __repr__(self) -> str:
        return f"Scene({self.tables['triangleCount']:,} triangles in {list(self._meshes)})"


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
