"""Devices, as the processes that run the engine see them."""

from multiprocessing.connection import Connection

import torch

from l3_worker.devices import Device


def describe_gpus(pipe: Connection) -> None:
    pipe.send([torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())])


def settle_on(device: Device) -> torch.device:
    if device.threads:
        torch.set_num_threads(min(device.threads, torch.get_num_threads()))
    if (chosen := torch.device(device.name)).type == "cuda":
        torch.cuda.set_device(chosen)
    return chosen
