"""vegas and MadNIS with their defaults. Each trains, and returns a function that integrates."""

import numpy as np


def train_madnis(function, dims, evals):
    import torch
    from madnis.integrator import Integrator

    torch.manual_seed(0)
    integrator = Integrator(function, dims=dims)
    integrator.train(evals // integrator.batch_size)
    return lambda n: integrator.integrate(n)[0]


def train_vegas(function, dims, evals):
    import vegas

    batched = vegas.lbatchintegrand(lambda x: function(np.asarray(x)))
    integrator = vegas.Integrator([[0, 1]] * dims)
    integrator(batched, nitn=10, neval=evals // 10)
    return lambda n: integrator(batched, nitn=1, neval=n, alpha=0).mean
