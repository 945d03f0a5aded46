"""A recipe of your own: a signed distance field, fitted to points on a surface and their normals.

Run it as a program, or in a notebook: `SignedDistance().fit(torus(), live=True)`.
"""

import tempfile
from pathlib import Path

import numpy as np

import tsnn_lab as tl
from tsnn_lab import nn, train, widgets

# Rows on the surface have its normal as their target, and the others have zeros. The last target is
# one over the shape's size, which makes the loss the same in any units.
SURFACE = tl.Slang("""
[Differentiable]
float surface(float distance, float3 gradient, float3 position, no_diff float4 target)
{
    let isOnSurface = dot(target.xyz, target.xyz);
    let gap = abs(distance) * target.w;
    let turn = gradient - target.xyz;
    // Away from the points, the distance is pushed off zero, so that no stray surface forms.
    return isOnSurface * (3 * gap + dot(turn, turn)) + (1 - isOnSurface) * 0.3 * exp(-50 * gap);
}
""")
ROWS = 50_000


class SignedDistance(tl.Recipe[nn.Field]):
    """The distance to a closed surface, which is negative inside it.

    Args:
        eikonal: The weight of the term that keeps the gradient's length at 1.
    """

    eikonal: float = 0.3

    def fit(self, cloud, *, progress=True, live=False):
        """`cloud` is (n, 6): each point, and then its outward normal."""
        cloud = self.training_data(cloud)
        low, high = cloud[:, :3].min(axis=0), cloud[:, :3].max(axis=0)
        centre, size = (low + high) / 2, 0.65 * (high - low).max()
        plan = self.plan(1000, 1024, nn.Adam(0.01, betas=(0.9, 0.99), schedule=nn.Cosine(), ema=0))
        field = nn.Field(
            nn.HashGrid(6, base_resolution=2, scale=1.7, log2_size=14, interpolation="smoothstep"),
            nn.MLP((32, 32), "silu"),
            inputs=3,
            bounds=np.column_stack([centre - size, centre + size]),
            output_scale=size,
            seed=plan.seed,
        )
        return self.start(field, plan, cloud, progress=progress, live=live)

    def training_data(self, cloud):
        cloud = np.array(cloud, float)
        if cloud.shape[1:] != (6,) or not cloud[:, 3:].any(axis=1).all():
            raise tl.InputError("The cloud must be (n, 6): points, and normals that are not zero.")
        cloud[:, 3:] /= np.linalg.norm(cloud[:, 3:], axis=1, keepdims=True)
        return cloud

    def task(self, fit):
        """A third of the rows lie on the surface, and the rest anywhere in the bounds."""
        rng, (low, high) = np.random.default_rng(fit.plan.seed), np.transpose(fit.model.bounds)
        cloud = fit.data[np.arange(max(ROWS, len(fit.data))) % len(fit.data)]
        x = np.vstack([cloud[:, :3], rng.uniform(low, high, (2 * len(cloud), 3))])
        targets = np.zeros((len(x), 4))
        targets[: len(cloud), :3], targets[:, 3] = cloud[:, 3:], 2 / (high - low).max()
        return tl.Task(train.FieldLoss(SURFACE, nn.Eikonal(self.eikonal)), train.Rows(x, targets))

    def distance(self, points):
        """The signed distances of `points`, (n, 3)."""
        return self.fitted.model.predict(points)

    def view(self):
        """A slice through the shape, at a height that a slider sets."""
        *plane, (bottom, top) = self.fitted.model.bounds

        def draw(recipe, values):
            def at(xy):
                return recipe.distance(np.column_stack([xy, np.full(len(xy), values["z"])]))

            return widgets.heat_map(at, plane, "distance", ("x", "y"), signed=True)

        return widgets.View(draw, [widgets.Slider("z", (bottom + top) / 2, bottom, top)])


def torus(count=5000, seed=0):
    """Points and normals on a ring of radius 1, whose tube has a radius of 0.4."""
    around, across = np.random.default_rng(seed).uniform(0, 2 * np.pi, (2, count, 1))
    outward = np.hstack([np.cos(around), np.sin(around), 0 * around])
    normals = np.cos(across) * outward + np.sin(across) * [0, 0, 1]
    return np.hstack([outward + 0.4 * normals, normals])


def torus_distance(points):
    return np.hypot(np.hypot(points[:, 0], points[:, 1]) - 1, points[:, 2]) - 0.4


def main():
    with tempfile.TemporaryDirectory() as folder:
        SignedDistance().fit(torus()).save(Path(folder) / "torus.tsnn")
        shape = tl.load(Path(folder) / "torus.tsnn")
    points = np.random.default_rng(1).uniform(-1.5, 1.5, (10_000, 3))
    errors = shape.distance(points) - torus_distance(points)
    print(f"Mean error of the distance: {np.abs(errors).mean():.4f}")


if __name__ == "__main__":
    main()
