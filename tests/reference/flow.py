import numpy as np
from scipy.special import expit, logit

from reference.encodings import scalar_features
from reference.network import ACTIVATIONS, run_layers
from reference.splines import BOUND, CIRCLE, LINE, soft_clip, transform, wrap

FREE, TRUNCATED, LINEAR = range(3)


def marginal(maps, i, x):
    """Column i's coordinate and log slope."""
    centre, width, gain, bias = maps.centre[i], maps.width[i], maps.gain[i], maps.bias[i]
    if maps.kind[i] == LINEAR:
        u = gain * (x - centre) / width + bias
        return wrap(u) if maps.domain[i] == CIRCLE else u, np.log(gain / width) + 0 * x

    def johnson(x):
        return gain * np.arcsinh((x - centre) / width) + bias

    def odds(u):
        return u * np.sqrt(8 / np.pi + u**2 / 4)

    def log_cdf_slope(u):
        cdf_slope = expit(odds(u)) * expit(-odds(u))
        return np.log(cdf_slope * (8 / np.pi + u**2 / 2) / np.sqrt(8 / np.pi + u**2 / 4))

    u, log_slope = johnson(x), np.log(gain / np.hypot(width, x - centre))
    if maps.kind[i] == FREE:
        return u, log_slope
    low, high = (expit(odds(johnson(end))) for end in (maps.lower[i], maps.upper[i]))
    share = (expit(odds(u)) - low) / (high - low)
    log_slope = log_slope + log_cdf_slope(u) - np.log(high - low)
    if maps.domain[i] != LINE:
        return BOUND * (2 * share - 1), log_slope + np.log(2 * BOUND)
    y = np.sign(share - 0.5) * np.sqrt(2 * (np.hypot(8 / np.pi, logit(share)) - 8 / np.pi))
    return y, log_slope - log_cdf_slope(y)


def conditioner_inputs(shape, kept, domains, z, context):
    slots = [soft_clip(column, 8) for column in context]
    for i in kept:
        angle = z[:, i] * np.pi / BOUND
        slots += (
            [2 * np.cos(angle), 2 * np.sin(angle)]
            if domains[i] == CIRCLE
            else [soft_clip(z[:, i], 8)]
        )
    values = np.zeros((len(z), shape.slots, 1))
    values[:, : len(slots), 0] = np.reshape(slots, (len(slots), len(z))).T
    if shape.features > 1:
        encoded = scalar_features(shape.encoding, 0.5 + values[..., 0] / (2 * BOUND))
        values = np.concatenate([values, encoded], axis=-1)
    return values.reshape(len(z), -1)


def to_latent(structure, weights, x, context=None):
    """The latent points, as the kernels hold them, and the log determinant."""
    shape, domains = structure.shape, structure.marginals.domain
    z, log_det = np.stack([marginal(structure.marginals, i, c) for i, c in enumerate(x.T)], axis=-1)
    log_det = log_det.sum(axis=1)
    context = [
        marginal(structure.context_marginals, i, context[:, i])[0] for i in range(shape.context)
    ]
    pieces = iter(structure.layout.split(weights.astype(np.float64)))
    for layer, order in enumerate(structure.order):
        kept, moved = order[: shape.kept], order[shape.kept :]
        if shape.mixing == "linear" and layer % 2 == 0:
            for target, source in ((kept, moved), (moved, kept)):
                change = (z * (domains == LINE))[:, source] @ next(pieces)[0].T
                z[:, target] += change * (domains == LINE)[target]
        trunk = [next(pieces) for _ in shape.hidden]
        hidden = run_layers(trunk, "silu", conditioner_inputs(shape, kept, domains, z, context))
        for i in moved:
            parameters = run_layers([next(pieces)], "identity", ACTIVATIONS["silu"](hidden))
            z[:, i], log_slope = transform(shape.coupling, z[:, i], parameters, domains[i])
            log_det += log_slope
    return z, log_det


def log_prob(structure, weights, x, context=None):
    z, log_det = to_latent(structure, weights, x, context)
    normal = structure.marginals.domain == LINE
    return log_det - np.where(normal, (z**2 + np.log(2 * np.pi)) / 2, np.log(2 * BOUND)).sum(axis=1)
