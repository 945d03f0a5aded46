"""Variational inference with a bijection and an objective that the library lacks.

The target is Neal's funnel, the shape of a hierarchical model's posterior: a log variance
v, normal with a spread of 3, and three effects that are normal with the variance exp(v).
"""

import math
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import tsnn_lab as tl
from tsnn_lab import flows, nn, train

FUNNEL = """
[Differentiable]
float logTarget(float4 x)
{
    let v = x.x;
    return -v * v / 18 - 1.5 * v - 0.5 * exp(-v) * dot(x.yzw, x.yzw);
}
"""
TRUE_LOG_EVIDENCE = math.log(3) + 2 * math.log(2 * math.pi)

SCALING = """
// The image, and then the log determinant of the Jacobian.
[Differentiable]
float[5] shrink(float4 x, float power)
{
    let effects = x.yzw * exp(-power * x.x);
    return { x.x, effects.x, effects.y, effects.z, -3 * power * x.x };
}

[Differentiable]
float4 grow(float4 y, float power) { return float4(y.x, y.yzw * exp(power * y.x)); }
"""


@dataclass(frozen=True)
class NonCentred(flows.Bijection):
    """Divides the effects by exp(power * v). It learns the power, which should come to 1/2."""

    def add_to(self, layers: flows.Layers) -> None:
        flows.CustomBijection(tl.Slang(SCALING, "shrink"), tl.Slang(SCALING, "grow")).add_to(layers)


@dataclass(frozen=True)
class AlphaDivergence(train.Objective):
    """The mean of (1 - w^alpha) / alpha, for the importance weights w of the flow's own draws.

    Near alpha = 0 it is the reverse KL divergence. A larger alpha cares more for the tails.
    """

    log_target: tl.Slang
    alpha: float = 0.25

    def bind(self, setup: train.Setup) -> train.Program:
        loss = f"""{self.log_target.source}
        [Differentiable]
        float alphaLoss(float4 x, float logDensity)
        {{
            let logWeight = {self.log_target.name}(x) - logDensity;
            return (1 - exp({float(self.alpha)} * logWeight)) / {float(self.alpha)};
        }}"""
        return train.FlowLoss(tl.Slang(loss, "alphaLoss")).bind(setup)


def fit(device: str | None = None) -> flows.Flow:
    flow = flows.Flow(flows.Chain(NonCentred(), flows.Affine()), dim=4, device=device)
    objective = AlphaDivergence(tl.Slang(FUNNEL))
    train.Trainer(flow, objective, train.Draws(), optimizer=nn.Adam(lr=0.01)).run(1000)
    return flow


def summarise(flow: flows.Flow) -> dict[str, float]:
    """The fit's own figures, and the evidence by importance sampling."""
    x, log_density = flow.sample_and_log_prob(50_000, seed=0)
    weights = np.exp(tl.Slang(FUNNEL)(x, device=flow.device) - log_density)
    return {
        "spread of v": x[:, 0].std(),
        "log evidence": np.log(weights.mean()),
        "effective share of the draws": weights.mean() ** 2 / np.mean(weights**2),
    }


def main(device: str | None = None) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "funnel.tsnn"
        fit(device).save(path)
        figures = summarise(tl.load(path, device=device))
    for (name, found), exact in zip(figures.items(), (3, TRUE_LOG_EVIDENCE, 1), strict=True):
        print(f"{name}: {found:.3f} (exactly {exact:.3f})")
    return figures


if __name__ == "__main__":
    main()
