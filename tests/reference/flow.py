"""Flows and mixtures, computed from their parts and not from the kernels' table of layers."""

import numpy as np
from own_slang import TWINS
from scipy import stats
from scipy.special import expit, log_softmax, logit, logsumexp

from reference.encodings import scalar_features
from reference.network import ACTIVATIONS
from reference.splines import BOUND, CIRCLE, LINE, soft_clip, transform, wrap
from tsnn_lab import flows, nn

FREE, TRUNCATED, LINEAR = range(3)


def odds(u):
    return u * np.sqrt(8 / np.pi + u**2 / 4)


def log_cdf_slope(u):
    cdf_slope = expit(odds(u)) * expit(-odds(u))
    return np.log(cdf_slope * (8 / np.pi + u**2 / 2) / np.sqrt(8 / np.pi + u**2 / 4))


def quantile(share):
    return np.sign(share - 0.5) * np.sqrt(2 * (np.hypot(8 / np.pi, logit(share)) - 8 / np.pi))


def marginal(maps, i, x):
    """Column i's coordinate and log slope. A point mass goes to the middle of its gap."""
    y, log_slope = smooth_marginal(maps, i, x)
    values, shares = maps.masses[maps.masses[:, 0] == i, 1:].T
    if not len(values):
        return y, log_slope
    on_line, rest = maps.domain[i] == LINE, 1 - shares.sum()
    if maps.domain[i] == CIRCLE:
        x = (x - maps.lower[i]) % (maps.upper[i] - maps.lower[i]) + maps.lower[i]
    rank = expit(odds(y)) if on_line else 0.5 + y / (2 * BOUND)
    log_slope = log_slope + np.log(rest) + (log_cdf_slope(y) if on_line else -np.log(2 * BOUND))
    own = (x[:, None] == values) @ shares
    rank = rest * rank + (x[:, None] > values) @ shares + own / 2
    log_slope = np.where(own > 0, np.log(own + (own == 0)), log_slope)
    if on_line:
        return quantile(rank), log_slope - log_cdf_slope(quantile(rank))
    return BOUND * (2 * rank - 1), log_slope + np.log(2 * BOUND)


def smooth_marginal(maps, i, x):
    centre, width, gain, bias = maps.centre[i], maps.width[i], maps.gain[i], maps.bias[i]
    if maps.kind[i] == LINEAR:
        u = gain * (x - centre) / width + bias
        return wrap(u) if maps.domain[i] == CIRCLE else u, np.log(gain / width) + 0 * x

    def johnson(x):
        return gain * np.arcsinh((x - centre) / width) + bias

    u, log_slope = johnson(x), np.log(gain / np.hypot(width, x - centre))
    if maps.kind[i] == FREE:
        return u, log_slope
    low, high = (expit(odds(johnson(end))) for end in (maps.lower[i], maps.upper[i]))
    share = (expit(odds(u)) - low) / (high - low)
    log_slope = log_slope + log_cdf_slope(u) - np.log(high - low)
    if maps.domain[i] != LINE:
        return BOUND * (2 * share - 1), log_slope + np.log(2 * BOUND)
    y = quantile(share)
    return y, log_slope - log_cdf_slope(y)


MAPS = {
    flows.Spline: ("rational_quadratic", 3, -1),
    flows.Affine: ("affine", 0, 0),
    flows.PiecewiseLinear: ("piecewise_linear", 1, 0),
    flows.PiecewiseQuadratic: ("piecewise_quadratic", 2, -1),
}


class Pass:
    """Rows on their way to the latent side."""

    def __init__(self, flow, weights, x, context):
        self.domains, self.orders = flow.marginals.domain, flow.layers.orders.tolist()
        self.z, logs = np.stack([marginal(flow.marginals, i, c) for i, c in enumerate(x.T)], -1)
        self.log_det = logs.sum(axis=1)
        maps = flow.context_marginals
        self.context = [marginal(maps, i, context[:, i])[0] for i in range(flow.context)]
        self.pieces = iter(flow.layout.split(weights.astype(np.float64)))
        self.apply(flow.bijection)
        assert next(self.pieces, None) is None

    def apply(self, part):
        dims = len(self.domains)
        match part:
            case flows.Chain():
                for inner in part.parts:
                    self.apply(inner)
            case flows.Stack():
                for _ in range(part.layers):
                    self.apply(part.layer)
            case flows.SplineLayers():
                for layer in range(part.layers):
                    if part.mixing == "linear" and layer % 2 == 0:
                        self.apply(flows.LinearMixing())
                    self.apply(part._layer())
            case flows.LinearMixing():
                halves, mixed = np.split(self.orders[0], [dims // 2]), self.domains == LINE
                for target, source in (halves, halves[::-1]):
                    change = (self.z * mixed)[:, source] @ next(self.pieces)[0].T
                    self.z[:, target] += change * mixed[target]
            case flows.Whitening():
                self.z = (self.z - part.mean) @ np.transpose(part.matrix)
                self.log_det += np.linalg.slogdet(part.matrix)[1]
            case flows.Coupling():
                kept, moved = np.split(self.orders.pop(0), [dims // 2])
                trunk = [next(self.pieces) for _ in part.network.hidden]
                for i in moved:
                    self.map(part, i, self.outputs(part, trunk, self.z, kept))
            case flows.Autoregressive():
                order, x = self.orders.pop(0), self.z.copy()
                trunk = [next(self.pieces) for _ in part.network.hidden]
                for i in reversed(range(dims)):
                    self.map(part, order[i], self.outputs(part, trunk, x, order[:i]))
            case flows.Elementwise():
                alone = flows.Coupling(part, nn.MLP(()))
                for i in range(dims):
                    self.map(alone, i, self.outputs(alone, [], self.z, []))
            case flows.CustomBijection():
                parameters = self.outputs(flows.Coupling(), [], self.z, [])
                self.z, log_det = TWINS[part.forward](self.z, parameters)
                self.log_det += log_det

    def outputs(self, part, trunk, z, seen):
        """Those of the next head."""
        slots = [soft_clip(column, 8) for column in self.context]
        for i in seen:
            angle = z[:, i] * np.pi / BOUND
            on_circle = self.domains[i] == CIRCLE
            slots += (
                [2 * np.cos(angle), 2 * np.sin(angle)] if on_circle else [soft_clip(z[:, i], 8)]
            )
        values = np.zeros((len(z), len(self.context) + 2 * len(self.domains), 1))
        values[:, : len(slots), 0] = np.reshape(slots, (len(slots), len(z))).T
        if part.encoding != nn.Identity():
            encoded = scalar_features(part.encoding, 0.5 + values[..., 0] / (2 * BOUND))
            values = np.concatenate([values, encoded], axis=-1)
        h = values.reshape(len(z), -1)
        for depth, (matrix, biases) in enumerate([*trunk, next(self.pieces)]):
            h = ACTIVATIONS[part.network.activation](h) if depth else h[:, : matrix.shape[1]]
            h = h @ matrix.T + biases
        return h

    def map(self, part, i, parameters):
        own = part.map[i] if isinstance(part.map, tuple) else part.map
        if isinstance(own, flows.CustomMap):
            name, count = own.function, own.function.signature.values[1].count
        else:
            name, per_bin, more = MAPS[type(own)]
            count = per_bin * getattr(own, "bins", 0) + more
        self.z[:, i], logs = transform(
            name, self.z[:, i], parameters[:, : count + 2], self.domains[i]
        )
        self.log_det += logs


def log_prior(prior, z):
    if isinstance(prior, flows.CustomPrior):
        return TWINS[prior.log_density](z)
    return (
        stats.t.logpdf(z, prior.df) if isinstance(prior, flows.StudentT) else stats.norm.logpdf(z)
    )


def members(model, weights):
    """Each flow of a model, with its weights and the log of its share."""
    if isinstance(model, flows.Flow):
        return [(model, weights, 0.0)]
    *own, logits = np.split(weights, np.cumsum([flow.layout.count for flow in model._flows]))
    return list(zip(model._flows, own, log_softmax(logits), strict=True))


def log_prob(model, weights, x, context=None):
    terms = []
    for flow, own, log_share in members(model, weights):
        lower, upper = flow.support.T
        inside = ((x > lower) & (x < upper) | (flow.marginals.domain == CIRCLE)).all(axis=1)
        done = Pass(flow, own, np.where(inside[:, None], x, flow.marginals.centre), context)
        priors = np.where(done.domains == LINE, log_prior(flow.prior, done.z), -np.log(2 * BOUND))
        terms.append(np.where(inside, log_share + done.log_det + priors.sum(axis=1), -np.inf))
    return logsumexp(terms, axis=0)
