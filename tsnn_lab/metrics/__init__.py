"""How good a fit is, from plain arrays: log densities, two sets of samples, or two images."""

from tsnn_lab.metrics._c2st import c2st
from tsnn_lab.metrics._estimate import Estimate
from tsnn_lab.metrics._images import flip, relative_mse, ssim
from tsnn_lab.metrics._ks import ks
from tsnn_lab.metrics._likelihood import js_divergence, kl_divergence, log_likelihood
from tsnn_lab.metrics._mmd import mmd
from tsnn_lab.metrics._psnr import psnr
from tsnn_lab.metrics._wasserstein import sliced_wasserstein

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
