"""All of a fitted proposal but its weights."""

from typing import Any

from tsnn_lab.base._checks import check_choice, check_flag, check_float, check_int
from tsnn_lab.files._export import Export
from tsnn_lab.files._model_file import Arrays
from tsnn_lab.recipes.flow._shape import FlowShape
from tsnn_lab.recipes.flow._structure import FlowStructure
from tsnn_lab.runtime._device import KernelSpec
from tsnn_lab.slang._function import Slang
from tsnn_lab.slang._linking import function_type, linked_kernel
from tsnn_lab.slang._roles import signature_as

LOSSES = ("kl", "chi2")
FIELDS = 3
"""The columns of recipes/evaluations.slang that follow the point and the context."""
BLOCK = 32
"""As `kBlockRows`."""


def sampler_kernel(
    shape: FlowShape, sphere: bool, entry: str, half: bool, **more: object
) -> KernelSpec:
    macros = {**shape.macros(), "ON_SPHERE": int(sphere), **more}
    return linked_kernel("recipes/importance.slang", entry, macros, half)


class SamplerStructure(FlowStructure):
    def __init__(
        self,
        flow: FlowStructure,
        *,
        sphere: bool,
        log: bool,
        defensive: float,
        loss: str,
        evals: int,
    ) -> None:
        super().__init__(
            flow.shape, flow.order, flow.schema, flow.marginals, flow.context_marginals, 0
        )
        self.sphere = check_flag("sphere", sphere)
        self.log = check_flag("log", log)
        """Whether the target gives logs."""
        self.defensive = check_float("defensive", defensive, zero_allowed=True, below=1)
        self.loss = check_choice("loss", loss, LOSSES)
        self.evals = check_int("evals", evals, 0)
        """The evaluations of the first schedule."""
        self.evaluations = [0]
        """Their number so far, which copies of the model share."""
        if sphere and self.shape.dims != 2:
            raise ValueError("a sphere has two coordinates.")

    @property
    def evals_used(self) -> int:
        return self.evaluations[0]

    @evals_used.setter
    def evals_used(self, count: int) -> None:
        self.evaluations[0] = count

    @property
    def columns(self) -> int:
        """Those of a point, outside the kernels."""
        return self.shape.dims + self.sphere

    @property
    def row_length(self) -> int:
        """Of a table of evaluations."""
        return self.columns + self.shape.context + FIELDS

    def kernel(self, entry: str, half: bool) -> KernelSpec:
        return sampler_kernel(self.shape, self.sphere, entry, half)

    def target_kernel(self, entry: str, half: bool, target: Slang) -> KernelSpec:
        columns, context = self.columns, self.shape.context
        signature = signature_as(
            target,
            "This target",
            f"float f(float x[{columns}]{f', float context[{context}]' * bool(context)})",
            lambda given, out: out == 1 and given == [columns, context][: 1 + bool(context)],
            differentiable=False,
        )
        return sampler_kernel(
            self.shape,
            self.sphere,
            entry,
            half,
            TARGET_FUNCTION=function_type(target.source, signature, differentiable=False),
            TARGET_COLUMNS=columns,
            TARGET_CONTEXT=context,
            TARGET_IS_LOG=str(self.log).lower(),
        )

    def _settings(self) -> dict[str, Any]:
        return {
            name: getattr(self, name) for name in ("sphere", "log", "defensive", "loss", "evals")
        }

    def config(self) -> dict[str, Any]:
        return super().config() | self._settings()

    def summary(self) -> list[tuple[str, str]]:
        domain = "directions" if self.sphere else f"{self.shape.dims} dimensions"
        return [("domain", domain), *super().summary()[1:], ("evaluations", f"{self.evals_used:,}")]

    def to_saved(self) -> tuple[dict[str, Any], Arrays]:
        record, arrays = super().to_saved()
        return {**record, "sampler": self._settings(), "evals_used": self.evals_used}, arrays

    @classmethod
    def from_saved(cls, record: dict[str, Any], arrays: Arrays) -> "SamplerStructure":
        structure = cls(FlowStructure.from_saved(record, arrays), **record["sampler"])
        structure.evals_used = check_int("evals_used", record["evals_used"], 0)
        return structure

    def export(self) -> Export:
        return self.export_as("sampler", [self.log_constant, self.defensive])
