"""glTF's materials, as `PBRMaterial`s."""

from dataclasses import asdict, is_dataclass
from typing import Any

import numpy as np

from tsnn_lab.base import Floats
from tsnn_lab.render._gltf_file import GltfFile, extension
from tsnn_lab.render._maps import CLAMP, MIRROR, REPEAT, Maps, SurfaceMap
from tsnn_lab.render._parts import PBRMaterial

_PREFIX = "KHR_materials_"
_RENDERED = ("emissive_strength", "ior", "specular", "transmission", "volume")
EXTENSIONS = tuple(_PREFIX + name for name in _RENDERED)
_SWITCHES = {
    "anisotropy": "anisotropyStrength",
    "clearcoat": "clearcoatFactor",
    "diffuse_transmission": "diffuseTransmissionFactor",
    "dispersion": "dispersion",
    "iridescence": "iridescenceFactor",
    "sheen": "sheenColorFactor",
}
"""Extensions that the tracer lacks, each with the number that turns it off when it is zero."""
_WRAPS = {33071: CLAMP, 33648: MIRROR}
_NEAREST = 9728


class GltfMaterial:
    """`index` is None for glTF's default material."""

    def __init__(self, file: GltfFile, index: int | None) -> None:
        self._file = file
        own = {} if index is None else file.document.materials[index]
        self._own: dict[str, Any] = _plain(own)
        self.name: str = self._own.get("name") or ("default" if index is None else str(index))
        self._pbr: dict[str, Any] = self._own.get("pbrMetallicRoughness", {})
        self._mode = self._own.get("alphaMode", "OPAQUE")
        base, both = self._pbr.get("baseColorTexture"), self._pbr.get("metallicRoughnessTexture")
        textures = {
            "base_color": (base, 0),
            "opacity": (base if self._mode != "OPAQUE" else None, 3),
            "roughness": (both, 1),
            "metallic": (both, 2),
            "normal": (self._own.get("normalTexture"), 0),
            "emission": (self._own.get("emissiveTexture"), 0),
        }
        self._textures = {role: pair for role, pair in textures.items() if pair[0]}
        self.uv_sets = {
            extension(info, "KHR_texture_transform").get("texCoord", info.get("texCoord", 0))
            for info, _ in self._textures.values()
        }

    @property
    def is_opaque(self) -> bool:
        return bool(self._mode == "OPAQUE")

    def lacking(self) -> list[str]:
        """The features that the tracer would need to show it, and does not have."""
        needs = ["two sets of uv"] * (len(self.uv_sets) > 1)
        for name, values in self._own.get("extensions", {}).items():
            short = name.removeprefix(_PREFIX)
            if short in _RENDERED:
                needs += [k for k in values if k.endswith("Texture") and k != "thicknessTexture"]
            elif name != short and np.any(
                values.get(_SWITCHES[short], 0) if short in _SWITCHES else 1
            ):
                needs.append(name)
        if any(self._source(info) is None for info, _ in self._textures.values()):
            needs.append("an image that is no PNG, JPEG or WebP")
        return needs

    def material(self) -> PBRMaterial:
        own, pbr = self._own, self._pbr
        strength, ior, specular, transmission, volume = (extension(own, e) for e in EXTENSIONS)
        *colour, alpha = np.clip(pbr.get("baseColorFactor", [1, 1, 1, 1]), 0, 1).tolist()
        kept = np.clip(volume.get("attenuationColor", 1), 1e-9, 1)
        emission = np.multiply(own.get("emissiveFactor", 0), strength.get("emissiveStrength", 1))
        return PBRMaterial(
            base_color=colour,
            metallic=np.clip(pbr.get("metallicFactor", 1), 0, 1),
            roughness=np.clip(pbr.get("roughnessFactor", 1), 0, 1),
            emission=emission,
            maps=Maps({role: self._map(role, *pair) for role, pair in self._textures.items()}),
            transmission=transmission.get("transmissionFactor", 0),
            ior=ior.get("ior", 1.5) or 1000,  # 0 stands for an infinite one
            solid=volume.get("thicknessFactor", 0) > 0,
            absorption=np.abs(np.log(kept)) / volume.get("attenuationDistance", np.inf),
            specular=specular.get("specularFactor", 1),
            specular_color=specular.get("specularColorFactor", 1),
            opacity=1 if self.is_opaque else alpha,
            alpha_cutoff=own.get("alphaCutoff", 0.5) if self._mode == "MASK" else None,
            normal_scale=own.get("normalTexture", {}).get("scale", 1),
            two_sided=own.get("doubleSided", False),
        )

    def _source(self, info: dict[str, Any]) -> int | None:
        texture = self._file.document.textures[info["index"]]
        source: int | None = extension(texture, "EXT_texture_webp").get("source", texture.source)
        return source

    def _map(self, role: str, info: dict[str, Any], channel: int) -> SurfaceMap:
        document = self._file.document
        index = document.textures[info["index"]].sampler
        sampler = {} if index is None else _plain(document.samplers[index])
        across, down = (_WRAPS.get(sampler.get(axis, 0), REPEAT) for axis in ("wrapS", "wrapT"))
        return SurfaceMap(
            self._file.texels(self._source(info)),
            channel,
            is_srgb=role in ("base_color", "emission"),
            is_grey=channel > 0,
            is_nearest=sampler.get("magFilter") == _NEAREST,
            wraps=(across, down),
            transform=_transform(extension(info, "KHR_texture_transform")),
        )


def _plain(item: Any) -> Any:
    """One of pygltflib's objects as a dict, without the entries that the file left out."""
    if is_dataclass(item) and not isinstance(item, type):
        item = asdict(item)
    if isinstance(item, dict):
        return {name: _plain(value) for name, value in item.items() if value is not None}
    return item


def _transform(given: dict[str, Any]) -> Floats:
    cos, sin = np.cos(turn := given.get("rotation", 0)), np.sin(turn)
    turned = np.array([[cos, sin], [-sin, cos]]) * given.get("scale", [1, 1])
    return np.column_stack([turned, given.get("offset", [0, 0])])
