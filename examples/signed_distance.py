"""A recipe of your own: a signed distance field, fitted to points on a surface and their normals.

Run it as a program, or in a notebook: `SignedDistance().fit(torus(), live=True)`.
"""

import tempfile
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

import tsnn_lab as tl
from tsnn_lab import nn, train, widgets

# On the surface a row has a normal and a guess of 0. Elsewhere its normal is zero, and its guess is
# rough. `perSize` is one over the shape's size, which makes the loss the same in any units.
SURFACE = tl.Slang("""
[Differentiable]
float surface(float distance, float3 gradient, float3 position, no_diff float targets[5])
{
    let normal = float3(targets[0], targets[1], targets[2]);
    let guess = targets[3];
    let perSize = targets[4];
    let gap = (distance - guess) * perSize;
    let isOnSurface = dot(normal, normal);
    let turn = gradient - normal;
    return isOnSurface * (3 * abs(gap) + dot(turn, turn)) + 30 * gap * gap;
}
""")
ROWS = 30_000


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
            nn.HashGrid(6, base_resolution=3, scale=1.6, log2_size=14),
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
        """Half of the rows lie on the surface, and half anywhere in the bounds."""
        rng, (low, high) = np.random.default_rng(fit.plan.seed), np.transpose(fit.model.bounds)
        cloud = fit.data[np.arange(max(ROWS, len(fit.data))) % len(fit.data)]
        around = rng.uniform(low, high, (len(cloud), 3))
        x, targets = np.vstack([cloud[:, :3], around]), np.zeros((2 * len(cloud), 5))
        targets[: len(cloud), :3] = cloud[:, 3:]
        targets[len(cloud) :, 3] = rough_distance(around, rng.choice(cloud, 1000))
        targets[:, 4] = 2 / (high - low).max()
        return tl.Task(train.FieldLoss(SURFACE, nn.Eikonal(self.eikonal)), train.Rows(x, targets))

    def distance(self, points):
        """The signed distances of `points`, (n, 3)."""
        return self.fitted.model.predict(points)

    def view(self):
        """Two slices through the shape, at places that sliders set."""
        xs, ys, zs = self.fitted.model.bounds

        def draw(recipe, values):
            def sliced(axis, name):
                return lambda uv: recipe.distance(np.insert(uv, axis, values[name], axis=1))

            return [
                widgets.heat_map(sliced(2, "z"), [xs, ys], "from above", "xy", signed=True),
                widgets.heat_map(sliced(1, "y"), [xs, zs], "from the side", "xz", signed=True),
            ]

        sliders = [widgets.Slider("z", np.mean(zs), *zs), widgets.Slider("y", np.mean(ys), *ys)]
        return widgets.View(draw, sliders)


def rough_distance(points, cloud):
    """To the nearest point of a small cloud, with the sign that its normal gives."""
    nearest = cloud[KDTree(cloud[:, :3]).query(points)[1]]
    offsets = points - nearest[:, :3]
    return np.copysign(np.linalg.norm(offsets, axis=1), (offsets * nearest[:, 3:]).sum(axis=1))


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
