"""A model of every recipe, a user's shader for each, and what that shader should compute."""

import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import recipes
from reference.random import random_words
from scipy import stats
from support import TESTS, relative_error
from test_field_kernels import shaken_field
from test_flow_kernels import CASES as FLOWS
from test_flow_kernels import shaken_flow
from test_flow_parts import model_of
from test_texture_kernels import shaken_texture

import tsnn_lab as tl
from tsnn_lab.base._checks import draw_key, generator
from tsnn_lab.runtime._device import KernelSpec

ROWS = 200

# Each row is a thread. A third of them take each branch, so that calls are divergent, and the last
# group has threads that leave at once.
SHADER = """
%(imports)s
StructuredBuffer<float> inputs;
RWStructuredBuffer<float> outputs;
static uint read, written;

float next() { return inputs[read++]; }
float2 next2() { let x = next(); return float2(x, next()); }
float3 next3() { let xy = next2(); return float3(xy, next()); }
float[N] nextArray<let N : int>() { float x[N] = {}; for (int i = 0; i < N; i++) x[i] = next(); return x; }
void put(float x) { outputs[written++] = x; }
void put(float3 x) { put(x.x); put(x.y); put(x.z); }
void put<let N : int>(float x[N]) { for (int i = 0; i < N; i++) put(x[i]); }

[shader("compute")]
[numthreads(7, 3, 1)]
void run(uint3 thread: SV_DispatchThreadID)
{
    if (thread.x >= %(rows)d || thread.y > 0)
        return;
    read = thread.x * %(inputs)d;
    written = thread.x * %(outputs)d;
    for (uint turn = 0; turn < 3; turn++)
        if (turn == thread.x %% 3)
        {
%(bodies)s
        }
}
"""  # noqa: E501


@dataclass
class Use:
    model: object
    body: str
    """Slang that calls `MODEL`, reads its row with `next` and writes with `put`."""
    inputs: list
    expected: dict
    """What it writes, in order."""


def columns(arrays):
    return np.column_stack([np.reshape(array, (ROWS, -1)) for array in arrays]).astype(np.float32)


def exact(array):
    """Rounded to float32, so that the shader and the model get the same numbers."""
    return np.asarray(array, np.float32).astype(float)


def uniform(*shape, seed=0):
    return exact(np.random.default_rng(seed).random((ROWS, *shape)))


def use_field(field, x):
    x, outputs = exact(x), field.predict(x[:1]).size
    pull = uniform(outputs)
    body = f"""
        let x = nextArray<{x.shape[1]}>();
        put(MODEL.predict(x));
        put(MODEL.inputGradient(x, nextArray<{outputs}>()));"""
    expected = {"predict": field.predict(x), "gradient": field.input_gradient(x, pull)}
    return Use(field, body, [x, pull], expected)


def latent_at(flow, u):
    prior = stats.logistic if isinstance(flow.prior, tl.flows.CustomPrior) else stats.norm
    prior = stats.t(flow.prior.df) if isinstance(flow.prior, tl.flows.StudentT) else prior
    return np.where(np.isinf(flow.latent_support[:, 0]), prior.ppf(u), u)


def use_flow(flow, x, context=None, features=None):
    """`features` is the context as the shader takes it."""
    x, dims = exact(x[:ROWS]), x.shape[1]
    features = context if features is None else features
    given, read = ("", "") if context is None else (", c", "let c = nextArray<MODEL.kContext>();")
    body = f"""
        {read}
        let x = nextArray<{dims}>();
        let u = nextArray<{dims}>();
        float logDensity;
        put(MODEL.logProb(x{given}));
        put(MODEL.toLatent(x{given}));
        put(MODEL.fromLatent(nextArray<{dims}>(){given}));
        put(MODEL.sample(u{given}, logDensity));
        put(logDensity);"""
    u = uniform(dims)
    z = exact(latent_at(getattr(flow, "density", flow), u))
    drawn = flow.from_latent(z, context)
    expected = {
        "logProb": flow.log_prob(x, context),
        "toLatent": flow.to_latent(x, context),
        "fromLatent": drawn,
        "sample": drawn,
        "its density": flow.log_prob(drawn, context),
    }
    return Use(flow, body, [*([] if context is None else [features]), x, u, z], expected)


def unit_points(seed, dims):
    """The random numbers that a sampler draws with: `UnitPoints` without a Sobol net."""
    a, b, c, d = random_words(draw_key(generator(seed)), np.arange(ROWS)[:, None], np.arange(dims))
    x = (a ^ a * (b << 1)) * (c | 1)
    x = (x ^ x * np.uint32(0x6C50B47C)) + d
    x ^= x * np.uint32(0xB82F1E52)
    return exact(sum((x >> bit & 1) * 0.5 ** (bit + 1) for bit in range(32)))


def use_sampler(sampler, context=None, sphere=False):
    count = ROWS if context is None else None
    drawn, densities = sampler.sample_and_log_prob(count, context=context, seed=3)
    dims, x = drawn.shape[1] - sphere, exact(drawn[::-1] * (2.5 if sphere else 1))
    u = unit_points(3, dims)
    given, read = ("", "") if context is None else (", c", "let c = nextArray<MODEL.kContext>();")
    point, unit = ("next3()", "next2()") if sphere else [f"nextArray<{dims}>()"] * 2
    body = f"""
        {read}
        float logDensity;
        put(MODEL.logProb({point}{given}));
        put(MODEL.sample({unit}{given}, logDensity));
        put(logDensity);"""
    expected = {"logProb": sampler.log_prob(x, context), "sample": drawn, "its density": densities}
    return Use(sampler, body, [*([] if context is None else [context]), x, u], expected)


def use_texture(texture):
    rng, sizes = np.random.default_rng(0), np.array(texture.mip_sizes)
    uv, lod = exact(uniform(2) * 3 - 1), exact(uniform(seed=1) * (len(sizes) + 1) - 1)
    mip, texel = rng.integers(len(sizes), size=ROWS), rng.integers(-50, 90, (ROWS, 2))
    inside = texel % sizes[mip] if texture.config["wrap"] else np.clip(texel, 0, sizes[mip] - 1)
    mips = [texture.decode(level) for level in range(len(sizes))]
    body = """
        let uv = next2();
        let lod = next();
        let texel = int2(next2());
        put(MODEL.sample(uv, lod));
        put(MODEL.sample(uv));
        put(MODEL.sampleNearest(uv, lod));
        put(MODEL.load(texel, uint(next())));"""
    expected = {
        "trilinear": texture.sample(uv, lod),
        "bilinear": texture.sample(uv),
        "nearest": texture.sample(uv, lod, filter="nearest"),
        "load": [mips[level][y, x] for level, (x, y) in zip(mip, inside, strict=True)],
    }
    return Use(texture, body, [uv, lod, texel, mip], expected)


def use_cache(cache):
    position, direction, normal = (exact(uniform(3, seed=seed) * 2 - 1) for seed in range(3))
    material = {"diffuse": uniform(3, seed=3), "specular": uniform(3), "roughness": uniform()}
    body = """
        float3 position = next3(), direction = next3(), normal = next3();
        float3 diffuse = next3(), specular = next3();
        put(MODEL.query(position, direction, normal));
        put(MODEL.query(position, direction, normal, diffuse, specular, next()));"""
    expected = {
        "matte": cache.query(position, direction, normal),
        "glossy": cache.query(position, direction, normal, **material),
    }
    return Use(cache, body, [position, direction, normal, *material.values()], expected)


def use_guide():
    guide = tl.PathGuide(steps=40, batch_size=512, device="cpu")
    cube = guide.fit(tl.Scene.cornell_box(), progress=False).fitted.model.cube
    position, u = exact(uniform(3) * 2 - [1, 0, 1]), uniform(2, seed=1)
    body = """
        let point = MODEL.at(next3(), float3(0, 1, 1), float3(0, 1, 0));
        float density;
        let direction = MODEL.sample(point, next2(), density);
        put(direction);
        put(density);
        put(MODEL.density(point, direction));
        put(MODEL.share(point));"""
    matte = np.tile([0.5, 1, 0.5, 0.5, 1, 0.5, 1, 1, 1, 1, 0, 0, 0], (ROWS, 1))
    outputs = guide.field.predict(np.c_[(position - cube[:3]) / cube[3], matte])
    places = guide.flow.from_latent(u, outputs[:, :14])
    (azimuth, height), density = places.T, np.exp(guide.flow.log_prob(places, outputs[:, :14]))
    radius = np.sqrt(1 - height**2)
    expected = {
        "direction": np.c_[radius * np.sin(azimuth), height, -radius * np.cos(azimuth)],
        "density of the draw": density,
        "density": density,
        "share": 0.02 + 0.9 / (1 + np.exp(-outputs[:, 14])),
    }
    return Use(guide, body, [position, u], expected)


def scaled_field():
    recipe = recipes.Field()
    x, y = recipe.data()
    field = recipe.make("cpu").fit(x * [300, 0.01] + [2000, -1], y * 500 + 40, progress=False)
    return use_field(field, recipe.points(ROWS) * [300, 0.01] + [2000, -1])


def shaken_field_use(case):
    field = shaken_field("cpu", case)[0]
    return use_field(field, uniform(field.inputs))


def shaken_flow_use(case):
    dims, contexts, settings = FLOWS[case]
    flow, x, context = shaken_flow("cpu", dims, contexts, **settings)
    return use_flow(flow, x, exact(context[:ROWS]) if contexts else None)


def built_flow(case):
    flow, x, context = model_of(case, "cpu")
    return use_flow(flow, x, exact(context[:ROWS]))


def built_mixture():
    mixture, x, context = model_of("different members", "cpu")
    x, context, u = exact(x[:ROWS]), exact(context[:ROWS]), uniform(2)
    body = """
        let c = nextArray<1>();
        float logDensity;
        put(MODEL.logProb(nextArray<2>(), c));
        put(MODEL.sample(nextArray<2>(), c, logDensity));
        put(logDensity);"""
    ends = mixture.shares.cumsum()
    picks = np.searchsorted(ends, u[:, 0])
    own = np.c_[1 + (u[:, 0] - ends[picks]) / mixture.shares[picks], u[:, 1]]
    z = [latent_at(flow, own) for flow in mixture.members]
    drawn = mixture.from_latent(z, context)[picks, np.arange(ROWS)]
    expected = {"logProb": mixture.log_prob(x, context), "sample": drawn}
    expected["its density"] = mixture.log_prob(drawn, context)
    return Use(mixture, body, [context, x, u], expected)


def table_flow():
    """Named, bounded and periodic columns, given a number and a category. Some are zero."""
    rng = np.random.default_rng(0)
    kind, size = rng.integers(2, size=2000), exact(rng.normal(70, 9, 2000))
    angle = rng.normal(300 * kind, 25) % 360
    x = np.column_stack([angle, rng.gamma(2, size * 30) * (rng.random(2000) < 0.7)])
    context = pd.DataFrame({"size": size, "kind": np.array(["ash", "elm"])[kind]})
    flow = recipes.Flow().make("cpu", bounds=[(0, 360), (0, None)], periodic=[0])
    with pytest.warns(tl.DataWarning, match="point mass"):
        flow.set_params(members=2).fit(x, context=context, progress=False)
    features = np.column_stack([size, np.eye(2)[kind]])[:ROWS]
    return use_flow(flow, x + np.array([720, 0]), context[:ROWS], features)


def open_sampler():
    def target(x, c):
        return -((x - c) ** 2).sum(axis=1)

    sampler = recipes.Sampler().make("cpu", defensive=0.3)
    bounds = [(None, None), (-1, None), (-2, 5)]
    sampler.fit(target, bounds, log=True, context=uniform(1), progress=False)
    return use_sampler(sampler, uniform(1, seed=1))


def two_modes():
    def target(x):
        return np.logaddexp(*(-50 * ((x - centre) ** 2).sum(axis=1) for centre in (-2, 3)))

    sampler = tl.ImportanceSampler(ess=500, steps=20, device="cpu")
    sampler.fit(target, [(-9, 9)] * 2, log=True, progress=False)
    assert sampler.config["members"] == 2
    return use_sampler(sampler)


def sky_sampler():
    sky = np.full((16, 32, 3), 0.1)
    sky[3:5, 20:23] = 50
    sampler = recipes.Sampler().make("cpu").fit(tl.EnvironmentMap(sky), progress=False)
    return use_sampler(sampler, sphere=True)


USES = {
    "field": scaled_field,
    "table": table_flow,
    "box": lambda: use_sampler(recipes.Sampler().fitted("cpu")),
    "photo": lambda: use_texture(recipes.Texture().fitted("cpu")),
    "room": lambda: use_cache(recipes.Cache().fitted("cpu")),
    "guide": use_guide,
    "composite": lambda: shaken_field_use("composite"),
    "no_grid": lambda: shaken_field_use("frequency"),
    "curve": lambda: shaken_flow_use("1-D"),
    "uniform_prior": lambda: shaken_flow_use("uniform prior"),
    "mixed": lambda: shaken_flow_use("quadratic, one-blob, mixed"),
    "own_parts": lambda: shaken_field_use("own parts"),
    "own_networks": lambda: shaken_field_use("own architecture"),
    "own_coupling": lambda: shaken_flow_use("own coupling and encoding"),
    "own_flow": lambda: built_flow("every part"),
    "mixture": built_mixture,
    "open": open_sampler,
    "modes": two_modes,
    "night_sky": sky_sampler,
    "clamped": lambda: use_texture(shaken_texture("cpu")[0]),
    "wrapped": lambda: use_texture(shaken_texture("cpu", wrap=True)[0]),
}

EVERY_KIND = (
    "field",
    "table",
    "open",
    "night_sky",
    "wrapped",
    "room",
    "guide",
    "own_networks",
    "own_coupling",
)


def write_job(job, uses, folders):
    """Export the uses into their folders, and write one shader that calls them all."""
    imports, bodies = [], []
    for (name, use), folder in zip(uses.items(), folders, strict=True):
        use.model.export_slang(folder, name=name)
        type_name = name.title().replace("_", "") + "Model"
        imports.append(f"import {name};\n{type_name} {name};")
        body = use.body.replace("MODEL.k", f"{type_name}.k").replace("MODEL", name)
        bodies.append(f"{{{body}\n}}")
    inputs = columns([array for use in uses.values() for array in use.inputs])
    outputs = columns([array for use in uses.values() for array in use.expected.values()])
    sizes = {"rows": ROWS, "inputs": inputs.shape[1], "outputs": outputs.shape[1]}
    source = SHADER % {"imports": "\n".join(imports), "bodies": "\n".join(bodies), **sizes}
    (job / "shader.slang").write_text(source)
    np.savez(job / "inputs.npz", inputs=inputs, outputs=np.zeros_like(outputs))


def run_job(job, device, folders):
    command = [sys.executable, TESTS / "bare_slangpy.py", job, device, *dict.fromkeys(folders)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=500, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return np.load(job / "outputs.npy")


def errors_in_shader(job, device, uses, folders):
    """The relative error of each result of each use, by column."""
    write_job(job, uses, folders)
    found, errors = iter(run_job(job, device, folders).T), {}
    for name, use in uses.items():
        for what, expected in use.expected.items():
            wanted = columns([expected]).T
            errors[name, what] = max(relative_error(next(found), column) for column in wanted)
    return errors


def export_kernel(job, name):
    """The shader of one use, for the package's own compiler."""
    write_job(job, {name: USES[name]()}, [job / "out"])
    modules = tuple((path.stem, path.read_text()) for path in sorted(job.glob("out/*.slang")))
    return KernelSpec(str(job / "shader.slang"), "run", modules=modules)
