"""Kernels compile for every GPU target, which needs no GPU. See also test_dxil.py.

All of them on all targets take a quarter of an hour, and need --every-kernel. Without it, the
targets of CUDA share the kernels out, as do those of SPIR-V, and the others take a part.
"""

from dataclasses import replace

import numpy as np
import pytest
from own_slang import ANGLE
from spirv import keeps_buffers_in_variables, local_bytes
from support import program_of
from test_field_kernels import OWN_CASES, shaken_field
from test_field_penalties import PENALIZED, penalized_field
from test_flow_kernels import CASES as FLOWS
from test_flow_kernels import shaken_flow
from test_flow_parts import MODELS
from test_guards import RISKY
from test_posterior import shaken_posterior

import tsnn_lab as tl
from tsnn_lab import flows, nn, train
from tsnn_lab.recipes.importance._evaluator import SUMMARIZE
from tsnn_lab.recipes.importance._proposal import Proposal
from tsnn_lab.recipes.radiance._cache_field import CacheField
from tsnn_lab.recipes.radiance._paths import TRACE_PIXELS, TRACE_RECORDS
from tsnn_lab.recipes.radiance._records import ENCODE_RECORDS
from tsnn_lab.recipes.table._network import kernel as table_kernel
from tsnn_lab.recipes.texture._shape import TextureShape
from tsnn_lab.render._scene import RENDER
from tsnn_lab.runtime._backend import PORTABLE, Work
from tsnn_lab.runtime._compiler import Toolchain, build, kernel_job
from tsnn_lab.runtime.backends.cuda._toolchain import nvrtc_toolchain
from tsnn_lab.runtime.backends.cuda._tuning import CUDA_FLOATS, CUDA_PORTABLE, HOPPER_MMA, MMA
from tsnn_lab.runtime.backends.graphics._adapters import cooperative_matrices
from tsnn_lab.runtime.backends.graphics._guards import with_guards
from tsnn_lab.slang._call import call_kernel
from tsnn_lab.train.flow_ensembles import members_kernel
from tsnn_lab.train.flow_program import training_kernel

pytestmark = pytest.mark.slow

# name: Slang's target or a CUDA architecture, the back end, whether floats add atomically
TARGETS = {
    "CUDA, T4": (75, MMA, True),
    "CUDA, H100": (90, HOPPER_MMA, True),
    "CUDA, portable": (90, CUDA_PORTABLE, True),
    "SPIR-V, cooperative matrices": ("spirv", cooperative_matrices(16, 32, True), True),
    "SPIR-V, portable": ("spirv", PORTABLE, False),
    "Metal": ("metal", PORTABLE, False),
}


def flow_kernels():
    dims, contexts, settings = FLOWS["quadratic, one-blob, mixed"]
    plain = shaken_flow("cpu", 2, hidden=(16,))[0].density
    rich = [MODELS[case]() for case in ("every part", "different members")]
    for model in (plain, shaken_flow("cpu", dims, contexts, **settings)[0].density, *rich):
        yield from (model.kernel(entry, True) for entry in ("logProb", "draw", "gradient"))
        yield training_kernel(model, True, 1)
    yield members_kernel(plain, True, 1)
    log_target = tl.Slang("[Differentiable] float f(float2 x, float c) { return c - dot(x, x); }")
    for model in rich:
        trainer = train.Trainer(model, train.ReverseKL(log_target), train.Draws(context=[0, 1]))
        yield trainer.begin(1).program.kernels[0]
    yield training_kernel(plain, True, 1, train.ChiSquared.slang_type, "TablePoints<true>")
    sampler = tl.ImportanceSampler(steps=0, hidden=(16,), bins=4, device="cpu")
    proposal = sampler.fit(np.sum, sphere=True, context=[[0.0], [1.0]]).fitted.model
    yield from (
        program_of(sampler).kernels[0],
        *(proposal.kernel(e, True) for e in ("logProb", "draw")),
    )
    target = tl.Slang("float target(float x[3], float c[1]) { return x[0] * c[0]; }")
    yield proposal.target_kernel(True, target)
    yield Proposal(flows.Mixture([plain, plain])).kernel("draw", True)


def field_kernel(field, objective, rows):
    return train.Trainer(field, objective, rows).begin(1).program.kernels[0]


def every_kernel():
    yield from flow_kernels()
    yield from (table_kernel((24, 24), entry, True) for entry in ("train", "query"))
    posterior = shaken_posterior("cpu")
    yield from (program_of(posterior).kernels[0], posterior.fitted.model.summary_kernel(True))
    field = shaken_field("cpu", "composite")[0]
    yield from (field.kernel(entry, True) for entry in ("predict", "measure", "gradient"))
    for case in ("composite", *OWN_CASES):
        field, loss, x, y = shaken_field("cpu", case)
        yield field_kernel(field, train.Supervised(loss), train.Rows(x, y))
    for case in PENALIZED:
        yield field_kernel(*penalized_field("cpu", case))
    yield from (SUMMARIZE, RENDER, TRACE_PIXELS, TRACE_RECORDS, ENCODE_RECORDS)
    cache = CacheField.of(None, nn.MLP((16,)), None)
    yield from (cache.cache_kernel(e, True) for e in ("closePaths", "query"))
    guide = tl.PathGuide(steps=0, device="cpu").fit(tl.Scene.cornell_box(), progress=False)
    yield from program_of(guide).kernels
    texture = TextureShape(9, 9, 5, True, False, (16,), (2, 3, 3), (5, 7, 9), reserve=99)
    yield from (texture.kernel(entry, True) for entry in ("train", "decode", "filter"))
    yield from (rule.kernel(True) for rule in (nn.Adam(), nn.SGD(), nn.Lion()))
    yield nn.Adam().kernel(True, "publish")
    yield call_kernel(RISKY.source, RISKY.signature, False)
    yield from (call_kernel(ANGLE.source, ANGLE.signature, backward) for backward in (False, True))


SHARES = dict(zip(TARGETS, [(0, 3), (1, 3), (2, 3), (0, 2), (1, 2), (0, 4)], strict=True))


def some_kernels(config, first, stride):
    specs = list(every_kernel())
    return specs if config.getoption("--every-kernel") else specs[first::stride]


@pytest.mark.parametrize("name", TARGETS)
def test_kernels_compile(name, pytestconfig):
    target, backend, atomics = TARGETS[name]
    toolchain = (
        nvrtc_toolchain(target, 99) if isinstance(target, int) else Toolchain(target, "", {})
    )
    specs = some_kernels(pytestconfig, *SHARES[name])
    forms = [form for spec in specs for form in spec.for_backend(backend, atomics)]
    if not isinstance(target, int):
        forms = [replace(form, modules=with_guards(form.modules)) for form in forms]
    jobs = [kernel_job(form, toolchain) for form in forms]
    for form, (entry, _) in zip(forms, build(jobs), strict=True):
        binary = entry.binary.read_bytes()
        assert len(binary) > 500
        assert not (target == "spirv" and keeps_buffers_in_variables(binary)), form.entry


def test_default_models_train_in_float32_within_the_local_memory_of_nvidias_vulkan():
    rows = np.random.default_rng(0).normal(size=(100_000, 8))
    flow = tl.SplineFlow(steps=0, device="cpu").fit(rows, progress=False)
    field = tl.NeuralField(steps=0, device="cpu").fit(rows[:, :2], rows[:, 2:], progress=False)
    shapes = [CacheField.of(None, None, None), field.field]
    specs = [training_kernel(flow.density, False, 1), *(s.kernel("train", False) for s in shapes)]
    specs += tl.TableFlow.default_kernels()
    specs.append(members_kernel(flow.density, False, 1))
    specs += [RENDER, TRACE_PIXELS, TRACE_RECORDS]
    specs = [spec.for_backend(PORTABLE, True)[0] for spec in specs]
    penalized = nn.Field(nn.HashGrid(12), inputs=3, precision="float32", device="cpu")
    eikonal = field_kernel(penalized, train.FieldLoss(nn.Eikonal()), train.Draws())
    specs.append(eikonal.for_backend(PORTABLE, True)[0])
    for entry, _ in build([kernel_job(spec, Toolchain("spirv", "", {})) for spec in specs]):
        assert 1000 < local_bytes(entry.binary.read_bytes()) < 16_000


def test_the_float32_queries_of_flows_compile_for_tensor_cores():
    spec = MODELS["every part"]().kernel("logProb", False)
    specs = spec, replace(spec, entry="draw"), replace(spec, work=Work("query flow", 1))
    forms = [own.for_backend(CUDA_FLOATS, True)[0] for own in specs]
    for entry, _ in build([kernel_job(form, nvrtc_toolchain(81, 99)) for form in forms]):
        assert b"f32.tf32.tf32.f32" in entry.binary.read_bytes()
