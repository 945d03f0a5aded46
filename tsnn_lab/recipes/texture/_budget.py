"""Chooses a texture's network, grids and schedule from its size and the bytes allowed."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tsnn_lab.nn._optimizers import Adam, Optimizer
from tsnn_lab.nn._schedules import Cosine
from tsnn_lab.recipes.texture._shape import MAX_BITS, MAX_CELLS, MAX_FEATURES, TextureShape

BITS_PER_TEXEL = 4.5
