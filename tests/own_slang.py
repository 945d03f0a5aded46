"""Slang as a user would write it, each function with a twin in NumPy."""

import numpy as np
from scipy.special import expit

import tsnn_lab as tl

TWINS = {}


def twin(source):
    def register(function):
        slang = tl.Slang(source)
        TWINS[slang] = function
        return slang

    return register


# Its helper's name is one of the library's, and so is its own.
@twin("""
[Differentiable] float softplus(float x) { return sin(2 * x); }
[Differentiable] float apply(float x) { return x + softplus(x) * softplus(x) / 2 + 0.1; }
""")
def RIPPLE(x):
    return x + np.sin(2 * x) ** 2 / 2 + 0.1


@twin("[Differentiable] float soft(float p, float t) { return sqrt((p - t) * (p - t) + 0.01); }")
def SOFT_L1(p, t):
    return np.hypot(p - t, 0.1)


@twin("""
[Differentiable]
float angle(float3 p, no_diff float3 t) { return 1 - dot(p, t) * rsqrt(dot(p, p) + 0.1); }
""")
def ANGLE(p, t):
    return 1 - (p * t).sum(axis=-1) / np.sqrt((p * p).sum(axis=-1) + 0.1)


@twin("""
import tsnn.numerics; // for kPi
[Differentiable] float3 powers(float x) { return float3(x * x, x * x * x, cos(kPi * x)); }
""")
def POWERS(x):
    return np.concatenate([x**2, x**3, np.cos(np.pi * x)], axis=-1)


@twin("""
[Differentiable]
float[3] polar(float2 x)
{
    let r = length(x + 0.5);
    return { r, (x.x + 0.5) / r, x.x * x.y };
}
""")
def POLAR(x):
    r = np.linalg.norm(x + 0.5, axis=1)
    return np.c_[r, (x[:, 0] + 0.5) / r, x.prod(axis=1)]


@twin("""
import tsnn.nn.net;

[Differentiable]
float3 gated(float x[9], inout Net<9, 4> trunk, inout Net<3, 1> gate, inout Net<5, 3> head)
{
    let h = trunk(x);
    let g = gate(slice<0, 3>(x))[0];
    let y = head(concat(slice<1, 3>(h), slice<7, 2>(x)));
    return g * float3(y[0], y[1], y[2]) + (1 - g) * h[0] + x[4];
}
""")
def GATED(x, trunk, gate, head):
    h, g = trunk(x), gate(x[:, :3])
    return g * head(np.c_[h[:, 1:], x[:, 7:]]) + (1 - g) * h[:, :1] + x[:, 4:5]


GATED_NETWORKS = [
    tl.nn.MLP((16,), RIPPLE),
    tl.nn.MLP((), output_activation="sigmoid"),
    tl.nn.MLP((20, 16), "tanh", False),
]


@twin("""
[Differentiable] float logistic(float x) { return 1 / (1 + exp(-x)); }

[Differentiable]
float bend(float x, float p[3])
{
    let u = x - p[1];
    return x + 0.9 * (2 * logistic(p[0]) - 1) * u * rsqrt(1 + u * u) + p[2];
}
""")
def BEND(x, p):
    """Its value and its slope."""
    u, strength = x - p[:, 1], 0.9 * (2 * expit(p[:, 0]) - 1)
    return x + strength * u / np.hypot(1, u) + p[:, 2], 1 + strength / np.hypot(1, u) ** 3


@twin("""
[Differentiable]
float3 twist(float2 x, float p[3])
{
    let angle = p[0] + 0.3 * p[1] * dot(x, x) / (1 + 0.1 * dot(x, x));
    let turned = float2(cos(angle) * x.x - sin(angle) * x.y, sin(angle) * x.x + cos(angle) * x.y);
    return float3(exp(p[2]) * turned, 2 * p[2]);
}
""")
def TWIST(x, p):
    """Its image and its log determinant."""
    z = x[:, 0] + 1j * x[:, 1]
    z = z * np.exp(p[:, 2] + 1j * (p[:, 0] + 0.3 * p[:, 1] * abs(z) ** 2 / (1 + 0.1 * abs(z) ** 2)))
    return np.c_[z.real, z.imag], 2 * p[:, 2]


UNTWIST = tl.Slang("""
[Differentiable]
float2 untwist(float2 y, float p[3])
{
    y *= exp(-p[2]);
    let angle = p[0] + 0.3 * p[1] * dot(y, y) / (1 + 0.1 * dot(y, y));
    return float2(cos(angle) * y.x + sin(angle) * y.y, cos(angle) * y.y - sin(angle) * y.x);
}
""")


@twin("[Differentiable] float logistic(float z) { return -abs(z) - 2 * log(1 + exp(-abs(z))); }")
def LOGISTIC(z):
    return np.log(expit(z) * expit(-z))


LOGIT = tl.Slang("float logit(float u) { return log(u / (1 - u)); }")
