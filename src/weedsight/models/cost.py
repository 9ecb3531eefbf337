"""This module measures a network's size and speed."""

import statistics
import timeit

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

TIMED_RUNS = 7


def measure_cost(network: nn.Module, bands: int, side: int) -> dict[str, float]:
    """Measure parameters, size, FLOPs and latency for one image in float32 on one core. A multiply-add is 2 FLOPs."""
    image, threads = torch.rand(1, bands, side, side), torch.get_num_threads()
    network = network.cpu().eval()
    torch.set_num_threads(1)
    with torch.no_grad():
        with FlopCounterMode(display=False) as counter:
            network(image)
        times = timeit.repeat(lambda: network(image), repeat=TIMED_RUNS, number=1)
    torch.set_num_threads(threads)
    return {
        "parameters": sum(weight.numel() for weight in network.parameters()),
        "megabytes": sum(tensor.nbytes for tensor in network.state_dict().values()) / 1e6,
        "gflop": counter.get_total_flops() / 1e9,
        "milliseconds": statistics.median(times) * 1000,
    }
