"""zuko's neural spline flow, set up as docs/benchmarks.md describes."""

import copy
import time

import numpy as np
import torch
import zuko
from torch_peers import as_graph

torch.distributions.Distribution.set_default_validate_args(False)


def _eight_dimensional(device):
    return zuko.flows.NSF(8, transforms=6, bins=8, hidden_features=[64, 64], passes=2).to(device)


def step_seconds(x, batch_size, device, seconds=4.0):
    """Wall time of one Adam step. On CUDA the step is replayed from a graph."""
    cuda = device == "cuda"
    flow = _eight_dimensional(device)
    optimizer = torch.optim.Adam(flow.parameters(), 1e-3, capturable=cuda)
    rows = torch.as_tensor(x, dtype=torch.float32, device=device)

    def step():
        batch = rows[torch.randint(len(rows), (batch_size,), device=device)]
        optimizer.zero_grad()
        (-flow().log_prob(batch).mean()).backward()
        optimizer.step()

    run = as_graph(step) if cuda else step
    for _ in range(3):
        run()
    count, began = 0, time.perf_counter()
    while time.perf_counter() - began < seconds:
        run()
        if cuda:
            torch.cuda.synchronize()
        count += 1
    return (time.perf_counter() - began) / count


@torch.no_grad()
def query_seconds(x, chunk=8192):
    """Wall time of log_prob and of sample over as many rows as `x` has, on the CPU."""
    flow = _eight_dimensional("cpu")
    parts = torch.as_tensor(x, dtype=torch.float32).split(chunk)
    began = time.perf_counter()
    for part in parts:
        flow().log_prob(part)
    middle = time.perf_counter()
    for part in parts:
        flow().sample((len(part),))
    return middle - began, time.perf_counter() - middle


def test_log_likelihood(train, test):
    """The default NSF on standardised data, stopped 20 epochs after its best validation."""
    torch.manual_seed(0)
    mean, deviation = train.mean(axis=0), train.std(axis=0)
    rows, test = (
        torch.as_tensor((x - mean) / deviation, dtype=torch.float32) for x in (train, test)
    )
    held, rows = rows[: len(rows) // 10], rows[len(rows) // 10 :]
    flow = zuko.flows.NSF(rows.shape[1])
    optimizer = torch.optim.Adam(flow.parameters(), 1e-3)
    best, best_score, waited = flow, -np.inf, 0
    while waited < 20:
        for batch in rows[torch.randperm(len(rows))].split(256):
            optimizer.zero_grad()
            (-flow().log_prob(batch).mean()).backward()
            optimizer.step()
        with torch.no_grad():
            score = flow().log_prob(held).mean().item()
        waited += 1
        if score > best_score:
            best, best_score, waited = copy.deepcopy(flow), score, 0
    with torch.no_grad():
        return best().log_prob(test).mean().item() - np.log(deviation).sum()
