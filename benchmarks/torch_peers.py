"""The image benchmark's model under PyTorch: plain, tiny-cuda-nn's bindings, and our module."""

import itertools
import time

import torch


class PlainField(torch.nn.Module):
    """Float32, with indexed gathers under autograd. Coarse levels take only what they need."""

    def __init__(self, config):
        super().__init__()
        grid, network = config["encoding"], config["network"]
        base, growth = grid["base_resolution"], grid["per_level_scale"]
        self.scales = [base * growth**level - 1 for level in range(grid["n_levels"])]
        self.sides = [int(scale + 0.5) + 2 for scale in self.scales]
        sizes = [min(side**2, 2 ** grid["log2_hashmap_size"]) for side in self.sides]
        each = grid["n_features_per_level"]
        self.tables = torch.nn.ParameterList(1e-4 * (2 * torch.rand(n, each) - 1) for n in sizes)
        widths = [each * len(sizes), *[network["n_neurons"]] * network["n_hidden_layers"], 3]
        layers = [torch.nn.Linear(*pair, bias=False) for pair in itertools.pairwise(widths)]
        with_activations = [part for layer in layers for part in (layer, torch.nn.ReLU())]
        self.network = torch.nn.Sequential(*with_activations[:-1])
        self.corners = torch.tensor([[0, 0], [1, 0], [0, 1], [1, 1]])

    def forward(self, uv):
        features = []
        for scale, side, table in zip(self.scales, self.sides, self.tables, strict=True):
            position = (uv * scale + 0.5)[:, None]
            x, y = (position.long() + self.corners).unbind(-1)
            index = x + y * side if side**2 <= len(table) else (x ^ y * 2654435761) % len(table)
            weights = torch.where(self.corners == 1, position.frac(), 1 - position.frac()).prod(-1)
            features.append((weights[..., None] * table[index]).sum(1))
        return self.network(torch.cat(features, 1))


def plain_step_seconds(config, image, batch_size):
    return step_seconds(PlainField(config), image, batch_size, "cpu")


def tinycudann_step_seconds(config, image, batch_size):
    import tinycudann

    model = tinycudann.NetworkWithInputEncoding(2, 3, config["encoding"], config["network"])
    model.jit_fusion = getattr(tinycudann, "supports_jit_fusion", bool)()
    return step_seconds(model, image, batch_size, "cuda")


def linear_step_seconds(image, batch_size, device):
    """What PyTorch itself costs, with next to no model."""
    return step_seconds(torch.nn.Linear(2, 3).to(device), image, batch_size, device)


def adam_seconds(count, device):
    """A step of the same optimiser alone, on so many weights. On CUDA it is in a graph."""
    weights = torch.nn.Parameter(torch.randn(count, device=device))
    weights.grad = torch.randn_like(weights)
    optimizer = torch.optim.Adam([weights], 1e-3, fused=True, capturable=device == "cuda")
    return _seconds_each(as_graph(optimizer.step) if device == "cuda" else optimizer.step, device)


def step_seconds(model, image, batch_size, device, graph=False):
    """The batches are drawn beforehand, as they were for tiny-cuda-nn's native step."""
    height, width, _ = image.shape
    pixels = torch.as_tensor(image, device=device).reshape(-1, 3)
    at = torch.randint(len(pixels), (64, batch_size), device=device)
    uv = torch.stack([(at % width + 0.5) / width, (at // width + 0.5) / height], -1)
    batches = itertools.cycle(torch.cat([uv, pixels[at]], -1))
    batch = next(batches).clone()
    luminance = torch.tensor([[0.299], [0.587], [0.114]], device=device)
    optimizer = torch.optim.Adam(model.parameters(), 1e-3, fused=True, capturable=graph)

    def learn():
        predicted = model(batch[:, :2]).float()
        scale = (predicted.detach() @ luminance) ** 2 + 0.01
        optimizer.zero_grad()
        ((predicted - batch[:, 2:]) ** 2 / scale).mean().backward()
        optimizer.step()

    run = as_graph(learn) if graph else learn
    return _seconds_each(lambda: (batch.copy_(next(batches)), run()), device)


def as_graph(step):
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return graph.replay


def _seconds_each(step, device):
    def run(steps):
        for _ in range(steps):
            step()
        if device == "cuda":
            torch.cuda.synchronize()
        return steps

    run(3)
    count, began = 0, time.perf_counter()
    while time.perf_counter() - began < (0.5 if device == "cuda" else 3):
        count += run(100 if device == "cuda" else 1)
    return (time.perf_counter() - began) / count
