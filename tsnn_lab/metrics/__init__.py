"""How good a fit is, from plain arrays: log densities, two sets of samples, or two images."""

from tsnn_lab.metrics._images import flip, psnr, relative_mse, ssim
from tsnn_lab.metrics._likelihood import Estimate, js_divergence, kl_divergence, log_likelihood
from tsnn_lab.metrics._two_samples import c2st, ks, mmd, sliced_wasserstein

__all__ = [
    "Estimate",
    "c2st",
    "flip",
    "js_divergence",
    "kl_divergence",
    "ks",
    "log_likelihood",
    "mmd",
    "psnr",
    "relative_mse",
    "sliced_wasserstein",
    "ssim",
]
