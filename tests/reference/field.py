import numpy as np
from own_slang import TWINS

from reference.encodings import encode
from reference.network import ACTIVATIONS, run_layers
from tsnn_lab import Slang, nn

LUMINANCE = {"rec601": (0.299, 0.587, 0.114), "rec709": (0.2126, 0.7152, 0.0722)}


def predict(field, weights, x):
    """`x` is in [0, 1], and `weights` is the flat vector of a model file."""
    cells = weights[field.layout.networks.count :].reshape(-1, 2)
    tables = (
        cells[level.table.first :][: level.table.cells].reshape(-1, n + n % 2)[:, :n]
        for level, n in zip(field.plan.levels, field.plan.level_features, strict=True)
    )
    features = encode(field.encoding, x, tables)
    layers = iter(field.layout.split(weights))

    def function_of(mlp):
        own = [next(layers) for _ in range(len(mlp.hidden) + 1)]
        return lambda x: ACTIVATIONS[mlp.output_activation](run_layers(own, mlp.activation, x))

    if isinstance(field.network, nn.Architecture):
        return TWINS[field.network.function](features, *map(function_of, field.network.networks))
    return function_of(field.network)(features)


def mean_loss(loss, p, t, held):
    """`held` is the prediction as the denominators see it: a constant."""
    match loss:
        case Slang():
            terms = TWINS[loss](p, t)
        case nn.L1():
            terms = abs(p - t)
        case nn.L2():
            terms = (p - t) ** 2
        case nn.RelativeL1():
            terms = abs(p - t) / (abs(held) + 0.01)
        case nn.RelativeL2():
            terms = (p - t) ** 2 / (held**2 + 0.01)
        case nn.RelativeL2Luminance(weights):
            luminance = held[:, :3] @ LUMINANCE[weights] if p.shape[1] >= 3 else held[:, 0]
            terms = (p - t) ** 2 / (luminance[:, None] ** 2 + 0.01)
        case nn.MAPE():
            terms = abs(p - t) / (abs(t) + 0.01)
        case nn.SMAPE():
            terms = abs(p - t) / ((abs(held) + abs(t)) / 2 + 0.01)
        case nn.CrossEntropy():
            terms = -t * np.log(p)
        case nn.Variance():
            terms = t**2 / p
    return terms.mean()
