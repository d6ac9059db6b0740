"""Sets up a child process to run the engine on its device."""

import os

import torch

from l3_worker.devices import Device


def use_device(device: Device) -> torch.device:
    """Limit this process to the device and its share of the cores, and return torch's device."""
    if device.threads:
        torch.set_num_threads(min(device.threads, torch.get_num_threads()))
    if (chosen := torch.device(device.name)).type == "cuda":
        torch.cuda.set_device(chosen)
    else:
        # Optimisers start CUDA even for work on the CPU, and a bad driver can crash its caller.
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    return chosen
