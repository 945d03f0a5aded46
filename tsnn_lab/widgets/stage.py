"""A scene's controls in a panel."""

from dataclasses import replace

import numpy as np

from tsnn_lab.base import Floats
from tsnn_lab.data import EnvironmentMap
from tsnn_lab.render import Camera, Mesh, Scene
from tsnn_lab.widgets.views import Control, Slider, Values

_ORBIT, _TILT, _DISTANCE = _CAMERA = "camera orbit", "camera tilt", "camera distance"
_BRIGHTNESS, _SKY = "brightness", "sky turn"
_OFFSETS = ("lamp x", "lamp y", "lamp z")
_STEEPEST = np.radians(88)


class Stage:
    """Controls that move a scene's camera and lights, in a copy of it."""

    def __init__(self, scene: Scene) -> None:
        self._base = scene
        self._lamps = [name for name, m in scene.meshes.items() if np.any(m.material.emission)]
        self.controls: list[Control] = [
            Slider(_ORBIT, 0, -180, 180),
            Slider(_TILT, 0, -80, 80),
            Slider(_DISTANCE, 1, 0.25, 4, log=True),
            Slider(_BRIGHTNESS, 1, 0.125, 8, log=True),
        ]
        if self._lamps:
            meshes, bounds = [scene.meshes[name] for name in self._lamps], scene.bounds
            points = np.concatenate([mesh.vertices[mesh.faces.ravel()] for mesh in meshes])
            # The lamps stay within the scene, and off its walls.
            room = 0.99 * (bounds - np.column_stack([points.min(axis=0), points.max(axis=0)]))
            for name, (low, high) in zip(_OFFSETS, room.tolist(), strict=True):
                self.controls += [Slider(name, 0, low, high)] * (high > low)
        if scene.environment is not None and scene.environment.image.shape[1] > 1:
            self.controls.append(Slider(_SKY, 0, -180, 180))
        self._values = {control.name: control.default for control in self.controls}
        self._lit = self._scene = scene

    def scene(self, values: Values) -> Scene:
        """The user's scene until a control moves. After that, a new copy each time one moves."""
        changed = {name for name, value in self._values.items() if values[name] != value}
        if changed - set(_CAMERA):
            self._lit = self._relit(values)
        if changed:
            self._scene = self._lit.seen_by(_moved(self._base.camera, values))
            self._values = {name: values[name] for name in self._values}
        return self._scene

    def _relit(self, values: Values) -> Scene:
        base, brightness = self._base, values[_BRIGHTNESS]
        offset = np.array([values.get(name, 0) for name in _OFFSETS])

        def relit(lamp: Mesh) -> Mesh:
            emission = np.array(lamp.material.emission) * brightness
            material = replace(lamp.material, emission=emission)
            return replace(lamp, vertices=lamp.vertices + offset, material=material)

        sky = base.environment
        if sky is not None:
            columns = round(values.get(_SKY, 0) / 360 * sky.image.shape[1])
            sky = EnvironmentMap(brightness * np.roll(sky.image, columns, axis=1))
        lamps = {name: relit(base.meshes[name]) for name in self._lamps}
        lights = {
            name: replace(light, intensity=np.multiply(light.intensity, brightness))
            for name, light in base.lights.items()
        }
        return Scene({**base.meshes, **lamps}, base.camera, sky, lights)


def _moved(camera: Camera, values: Values) -> Camera:
    """On a sphere around its target."""
    up, arm = _unit(np.array(camera.up)), np.subtract(camera.eye, camera.target)
    level = _unit(arm - (arm @ up) * up)
    orbit = np.radians(values[_ORBIT])
    height = np.arcsin(np.clip(_unit(arm) @ up, -1, 1))
    if values[_TILT]:
        height = np.clip(height + np.radians(values[_TILT]), -_STEEPEST, _STEEPEST)
    level = np.cos(orbit) * level + np.sin(orbit) * np.cross(up, level)
    direction = np.cos(height) * level + np.sin(height) * up
    return replace(camera, eye=camera.target + values[_DISTANCE] * np.linalg.norm(arm) * direction)


def _unit(vector: Floats) -> Floats:
    return np.asarray(vector / np.linalg.norm(vector))
