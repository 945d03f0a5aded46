"""NeuralField on tiny-cuda-nn's image benchmark. See docs/benchmarks.md."""

import time
from functools import partial

import numpy as np
from report import installed, main, seconds
from timestamps import cuda_memory, keep_busy, recorded_launches, timed_launches

import tsnn_lab as tl
from tsnn_lab.runtime._selection import get_device

CONFIG = {
    "encoding": {
        "otype": "HashGrid",
        "n_levels": 16,
        "n_features_per_level": 2,
        "log2_hashmap_size": 19,
        "base_resolution": 16,
        "per_level_scale": 1.5,
    },
    "network": {"otype": "FullyFusedMLP", "n_neurons": 64, "n_hidden_layers": 4},
    "loss": {"otype": "RelativeL2Luminance"},
    "optimizer": {"otype": "Adam", "learning_rate": 1e-3, "l2_reg": 0},
}
BATCH = 16384
STEPS = 5000
SEEDS = 40
"""At a constant learning rate, the PSNR at the last step varies by a decibel."""
IMAGE = tl.datasets.load("astronaut")


def make(options, steps, batch_size=BATCH, seed=0):
    settings = {"steps": steps, "batch_size": batch_size, "seed": seed, "device": options.device}
    return tl.NeuralField.from_tcnn(CONFIG, 2, 3, **settings)


def kernels(options):
    """Medians of the device's timestamps around each launch."""
    count = 30 if options.device == "cpu" else 1000
    for batch in [BATCH] if options.device == "cpu" else [BATCH, 16 * BATCH]:
        field = make(options, count, batch)
        with timed_launches(options.device, 2 * count + 1000) as kinds:
            field.fit_image(IMAGE, progress=False)
        training, optimiser = (runs for runs in kinds if len(runs) == count)
        yield {
            "batch": batch,
            "training, us": 1e6 * np.median(training),
            "optimiser, us": 1e6 * np.median(optimiser),
        }


def inference(options):
    """Public calls on device arrays, for the whole image: their timestamps, and their wall time."""
    count = 10 if options.device == "cpu" else 1000
    field = make(options, count).fit_image(IMAGE, progress=False)
    centres = (np.indices(IMAGE.shape[:2])[::-1].reshape(2, -1).T + 0.5) / IMAGE.shape[1::-1]
    x, rows, image = (
        tl.to_device(a, options.device) for a in (centres, IMAGE.reshape(-1, 3), IMAGE)
    )
    for name, call in {
        "predict": lambda: field.predict(x, out=rows),
        "predict_image": lambda: field.predict_image(out=image),
    }.items():
        with recorded_launches() as launches:
            call().wait()
        wall = seconds(lambda call=call: [call() for _ in range(count)][-1].wait()) / count
        with timed_launches(options.device, count * len(launches)) as kinds:
            # A GPU that waited for the host would count that time too.
            keep_busy(options.device)
            for _ in range(count):
                call()
        stamps = np.concatenate(kinds).reshape(count, -1).sum(axis=1)
        yield {"call": name, "timestamps, us": 1e6 * np.median(stamps), "wall, us": 1e6 * wall}


def step(options):
    """Wall time of the training loop of `fit_image` over its steps, and that of the rest."""
    make(options, 1).fit_image(IMAGE, progress=False)
    cpu = options.device == "cpu"
    for batch, steps in [(BATCH, 200)] if cpu else [(BATCH, STEPS), (16 * BATCH, 1000)]:

        def ours(batch=batch, steps=steps):
            field = make(options, steps, batch)
            whole = seconds(field.fit_image, IMAGE)
            loop = field.history.seconds
            return [loop / steps, whole - loop]

        # Taking turns exposes everyone to the same noise.
        peers = _peers(options)
        rounds = [
            ours() + [peer(CONFIG, IMAGE, batch) for peer in peers.values()] for _ in range(3)
        ]
        own, rest, *others = np.median(rounds, axis=0)
        row = {"batch": batch, "step, us": 1e6 * own, "rest of the call, s": rest}
        for name, other in zip(peers, others, strict=True):
            row |= {f"{name}, us": 1e6 * other, f"{name} / ours": other / own}
        yield row


def _peers(options):
    peers = {}
    if options.no_peers or options.device not in ("cpu", "cuda"):
        return peers
    if installed("drjit"):
        import drjit_peer

        peers["Dr.Jit"] = partial(drjit_peer.step_seconds, device=options.device)
    if installed("torch"):
        import torch_peers

        if options.device == "cpu":
            peers["PyTorch"] = torch_peers.plain_step_seconds
        elif installed("tinycudann"):
            peers["tinycudann"] = torch_peers.tinycudann_step_seconds
    return peers


def module(options):
    """A step through `as_module` under PyTorch's fused Adam, and a step of that optimiser alone."""
    if installed("torch") and options.device in ("cpu", "cuda"):
        import torch_peers

        from tsnn_lab.torch import as_module

        field = make(options, 1).field
        for graph in (False, True)[: 1 + (options.device == "cuda")]:
            took = torch_peers.step_seconds(as_module(field), IMAGE, BATCH, options.device, graph)
            yield {"work": "a step" + " in a CUDA graph" * graph, "us": 1e6 * took}
        took = torch_peers.linear_step_seconds(IMAGE, BATCH, options.device)
        yield {"work": "a step of one torch.nn.Linear", "us": 1e6 * took}
        took = torch_peers.adam_seconds(field.layout.count, options.device)
        yield {"work": "Adam alone", "us": 1e6 * took}


def host(options):
    """The host's time in `predict`, on new device arrays of a few rows in each call."""
    field, zeros = make(options, 1), partial(np.zeros, dtype=np.float32)
    pairs = [[tl.to_device(zeros((n, k)), options.device) for k in (2, 3)] for n in range(1, 500)]

    def call_all():
        for x, out in pairs:
            field.predict(x, out=out)
        out.wait()

    yield {"us a call": 1e6 * np.median([seconds(call_all) for _ in range(5)]) / len(pairs)}


def quality(options):
    """PSNR over the pixels after 5,000 steps."""
    scores = []
    for seed in range(1 if options.device == "cpu" else SEEDS):
        field = make(options, STEPS, seed=seed).fit_image(IMAGE, progress=False)
        scores.append(tl.metrics.psnr(field.predict_image(), IMAGE))
        yield {"seed": seed, "PSNR, dB": scores[-1]}
    yield {"seed": "median", "PSNR, dB": np.median(scores)}


def memory(options):
    """The most that CUDA's free memory falls during a fit and a prediction."""
    with cuda_memory(options.device) as used:
        make(options, 100).fit_image(IMAGE, progress=False).predict_image()
    yield {"device memory, MB": used.megabytes}


def transfers(options):
    """Median wall times, each until the device is done."""
    device = get_device(options.device)

    def microseconds(action, *arguments):
        times = []
        for _ in range(15):
            began = time.perf_counter()
            kept = action(*arguments)
            device.wait()
            times.append(time.perf_counter() - began)
            del kept
        return 1e6 * np.median(times)

    for size in (1 << 12, 1 << 20, 1 << 26):
        array, buffer = np.ones(size // 4, np.float32), device.allocate(size)
        yield {
            "bytes": size,
            "allocate, us": microseconds(device.allocate, size),
            "upload, us": microseconds(buffer.write, array),
            "download, us": microseconds(buffer.read),
            "clear, us": microseconds(buffer.clear),
        }


if __name__ == "__main__":
    main(__doc__, [memory, kernels, inference, host, step, module, quality, transfers])
