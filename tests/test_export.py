"""Exported models give the model's own answers in a user's shader, run by bare slangpy."""

import json
from dataclasses import replace

import numpy as np
import pytest
import recipes
from exports import (
    EVERY_KIND,
    ROWS,
    USES,
    errors_in_shader,
    export_kernel,
    run_job,
    use_flow,
    write_job,
)
from spirv import has_calls
from support import marked, skip_unless_slangpy_runs
from test_flow_kernels import EVERY_BOUND, shaken_flow

import tsnn_lab as tl
from tsnn_lab.runtime._compiler import Toolchain, build, kernel_job
from tsnn_lab.runtime._device import KernelSpec
from tsnn_lab.runtime._selection import get_device
from tsnn_lab.runtime.backends.cuda._toolchain import nvrtc_toolchain
from tsnn_lab.runtime.backends.cuda._tuning import MMA

LIMIT = 2e-4
"""Twice the error of float32 against float64, since both sides have it."""


@pytest.fixture
def target(device):
    skip_unless_slangpy_runs(device)
    return device


def assert_matches(job, target, uses, folders=None):
    errors = errors_in_shader(job, target, uses, folders or [job / "out"] * len(uses))
    assert len(errors) >= 2 * len(uses)
    assert {what: error for what, error in errors.items() if not error < LIMIT} == {}


@pytest.mark.slow
@pytest.mark.software_gpu
def test_exports_from_two_folders_run_in_one_shader(target, tmp_path):
    uses = {name: USES[name]() for name in ("field", "photo")}
    assert_matches(tmp_path, target, uses, [tmp_path / "one", tmp_path / "twö's folder"])


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", marked(USES, software_gpu=["table", "night_sky", "room", "own_networks"])
)
def test_an_export_matches_its_model(target, name, tmp_path):
    assert_matches(tmp_path, target, {name: USES[name]()})


@pytest.mark.slow
@pytest.mark.parametrize("names", [("curve", "table", "box"), ("own_parts", "own_networks")])
def test_exports_of_one_kind_share_a_folder_and_a_shader(target, names, tmp_path):
    assert_matches(tmp_path, target, {name: USES[name]() for name in names})


@pytest.mark.slow
def test_a_flow_has_no_density_outside_and_draws_inside_at_the_extremes(target, tmp_path):
    flow, x, context = shaken_flow("cpu", 5, 1, **EVERY_BOUND)
    use = use_flow(flow, x, context[:ROWS])
    _, x, u, _ = use.inputs
    x[0, 1], x[1, 4], u[0], u[1] = -2.5, np.nan, 0, 1
    write_job(tmp_path, {"flow": use}, [tmp_path / "out"])
    found = run_job(tmp_path, target, [tmp_path / "out"])
    assert found[0, 0] == -np.inf and np.isnan(found[1, 0])
    drawn, (low, high) = found[:, -6:-1], flow.support.T
    assert np.isfinite(found[:, -6:]).all() and (drawn >= low).all() and (drawn <= high).all()


@pytest.mark.slow
@pytest.mark.parametrize("name", EVERY_KIND)
def test_an_export_compiles_for_other_targets_without_barriers(name, tmp_path):
    kernel = export_kernel(tmp_path, name)
    toolchains = [Toolchain("hlsl", "", {}), Toolchain("metal", "", {}), nvrtc_toolchain(75, 99)]
    results = build([kernel_job(kernel, toolchain) for toolchain in toolchains])
    hlsl, *others = (entry.binary.read_bytes() for entry, _ in results)
    assert b"void run(" in hlsl and all(len(code) > 500 for code in others)
    assert not any(word in hlsl for word in (b"groupshared", b"Barrier", b"Wave"))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["field", "wrapped", "night_sky", "own_networks"])
def test_an_export_compiles_for_cooperative_vectors(name, tmp_path):
    kernel = replace(export_kernel(tmp_path, name), macros=(("TSNN_BACKEND_COOPVEC", "1"),))
    results = build([kernel_job(kernel, Toolchain(target, "", {})) for target in ("spirv", "hlsl")])
    spirv, hlsl = (entry.binary.read_bytes() for entry, _ in results)
    assert b"SPV_NV_cooperative_vector" in spirv and not has_calls(spirv)
    assert b"half" in hlsl and not any(word in hlsl for word in (b"groupshared", b"Barrier"))


@pytest.mark.slow
def test_a_mixture_refuses_cooperative_vectors(tmp_path):
    kernel = replace(export_kernel(tmp_path, "mixture"), macros=(("TSNN_BACKEND_COOPVEC", "1"),))
    with pytest.raises(tl.ShaderError, match="A Mixture cannot use cooperative vectors"):
        build([kernel_job(kernel, Toolchain("spirv", "", {}))])


@pytest.mark.slow
@pytest.mark.parametrize("name", [*EVERY_KIND, "composite"])
def test_an_export_on_cooperative_vectors_matches_its_model(device, name, tmp_path):
    if device not in ("vulkan", "d3d12"):
        pytest.skip("only graphics devices have cooperative vectors")
    import slangpy

    if not get_device(device).handle.has_feature(slangpy.Feature.cooperative_vector):
        pytest.skip("no cooperative vectors")
    uses = {name: USES[name]()}
    errors = errors_in_shader(tmp_path, f"{device}+vectors", uses, [tmp_path / "out"])
    # Rounding to half moves a few ReLUs across their kink, where the gradient jumps.
    assert all(error < (0.06 if "gradient" in what else 0.02) for what, error in errors.items()), (
        errors
    )


def test_the_half_weights_are_each_layers_rows_and_then_its_biases(tmp_path):
    recipe = tl.NeuralField(tl.nn.Identity(), tl.nn.MLP((40,)), steps=0, device="cpu")
    field = recipe.fit(np.eye(20), np.eye(20, 3)).field
    field.weights = np.random.default_rng(0).normal(size=field.layout.count)
    recipe.export_slang(tmp_path, name="field")
    halves = np.fromfile(tmp_path / "field.halves.bin", "<f2")
    (first, biases), (second, _) = field.layer_weights()
    one, two = json.loads((tmp_path / "field.tsnn.json").read_text())["halves"]["matrices"]
    assert (one["rows"], one["columns"], two["rows"], two["columns"]) == (48, 32, 16, 48)
    for place, matrix in ((one, first), (two, second)):
        rows = halves[place["offset"] // 2 :][: place["rows"] * place["columns"]]
        rows = rows.reshape(place["rows"], -1)[: len(matrix), : matrix.shape[1]]
        assert np.array_equal(rows, matrix.astype("f2"))
    assert np.array_equal(halves[2 * 48 * 32 :][:40], biases.astype("f2"))


@pytest.mark.slow
def test_an_export_refuses_a_back_end_that_needs_the_whole_group(tmp_path):
    kernel = export_kernel(tmp_path, "field").for_backend(MMA, True)[0]
    with pytest.raises(tl.ShaderError, match="needs the portable back end"):
        build([kernel_job(kernel, Toolchain("hlsl", "", {}))])


@pytest.mark.slow
def test_no_name_clashes_with_the_librarys_or_the_users(tmp_path):
    flow = shaken_flow("cpu", 2)[0]
    modules = [flow.export_slang(tmp_path / "out", name=name) for name in ("Flow", "float", "log")]
    (tmp_path / "shader.slang").write_text("""
        import Flow; import float; import log;
        struct Model { FlowModel a; FloatModel b; LogModel c; }
        static const float kSplineBound = 1;
        ParameterBlock<Model> models;
        RWStructuredBuffer<float> result;
        [numthreads(1, 1, 1)]
        void run(uint thread: SV_DispatchThreadID)
        {
            float x[2] = { log(float(thread)), kSplineBound };
            result[0] = models.a.logProb(x) + models.b.logProb(x) + models.c.logProb(x);
        }""")
    sources = tuple((path.stem, path.read_text()) for path in modules)
    kernel = KernelSpec(str(tmp_path / "shader.slang"), "run", modules=sources)
    [(entry, _)] = build([kernel_job(kernel, Toolchain("hlsl", "", {}))])
    assert entry.binary.read_text().count("_wires_") > 3


def test_the_newest_weights_of_online_training_are_exported(tmp_path):
    recipe = recipes.Field()
    field = recipe.fitted("cpu")
    before = field.export_slang(tmp_path).read_text()
    old = np.fromfile(tmp_path / "neural_field.weights.bin", "<f4")
    field.train_step(*recipe.data(256))
    assert field.export_slang(tmp_path).read_text() == before, "only the buffers should change"
    new = np.fromfile(tmp_path / "neural_field.weights.bin", "<f4")
    assert new[0] == field.layer_weights()[0][0][0, 0] != old[0]
