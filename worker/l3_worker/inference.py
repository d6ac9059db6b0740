"""The inference process keeps checkpoints loaded, and answers several requests in one batch."""

import functools
import traceback
from collections.abc import Iterator
from itertools import chain, islice
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from l3 import engine
from l3.engine import Predictor
from l3.errors import L3Error
from l3.service.errors import describe
from l3.workspace import Workspace
from l3_worker.device_setup import use_device
from l3_worker.devices import Device
from l3_worker.prediction import Files, decoded, predict_files


def serve(pipe: Connection, kept_checkpoints: int, device: Device | None) -> None:
    """Answer batches until the pipe closes.

    A batch is (checkpoint, each request's files, options). The reply has each request's predictions
    or its error.
    """
    workspace = Workspace(device=use_device(device)) if device else Workspace()

    @functools.lru_cache(kept_checkpoints)
    def predictor(checkpoint: Path) -> Predictor:
        return Predictor(engine.load(checkpoint), workspace)

    def answers(checkpoint: Path, requests: list[Files], options: dict[str, Any]) -> Iterator[Any]:
        try:
            if "latents" in options:
                yield from [[decoded(predictor(checkpoint), **options)]] * len(requests)
                return
            rows = iter(list(predict_files(predictor(checkpoint), chain(*requests), **options)))
        except L3Error as error:
            # Retry each request alone, so that one caller's bad image fails only that request.
            for files in requests:
                yield from answers(checkpoint, [files], options) if requests[1:] else [error]
        else:
            yield from (list(islice(rows, len(files))) for files in requests)

    while True:
        try:
            batch = pipe.recv()
        except EOFError:
            return
        try:
            pipe.send(list(answers(*batch)))
        except Exception as error:
            # Only text is sent, since unpickling a torch error would import torch into the API.
            pipe.send(RuntimeError(f"{describe(error)}\n{traceback.format_exc()}"))
            return  # CUDA may be unusable now. The next request starts a fresh process.
