"""Tests the GPUs in child processes, so that their parent never touches CUDA."""

from multiprocessing.connection import Connection

import torch

from l3.core.gpus import UnusableGPU, check_gpu
from l3_worker.devices import Unusable


def count_gpus(pipe: Connection) -> None:
    pipe.send(torch.cuda.device_count())


def describe_gpu(pipe: Connection, name: str) -> None:
    try:
        check_gpu(device := torch.device(name))
    except UnusableGPU as error:
        pipe.send(Unusable(str(error)))
    else:
        pipe.send(torch.cuda.get_device_name(device))
