"""The inference process: it keeps checkpoints warm, and answers one request at a time."""

import functools
import traceback
from multiprocessing.connection import Connection
from pathlib import Path

from l3.checkpoint import Checkpoint
from l3.engine import Predictor
from l3.errors import L3Error
from l3.service.errors import describe
from l3_worker.prediction import predict_files


def serve(pipe: Connection, kept_checkpoints: int) -> None:
    """Receives (checkpoint path, [(name, content)], options); sends predictions or an error."""

    @functools.lru_cache(kept_checkpoints)
    def predictor(checkpoint: Path) -> Predictor:
        return Predictor(Checkpoint.load(checkpoint))

    while True:
        try:
            checkpoint, files, options = pipe.recv()
        except EOFError:
            return
        try:
            pipe.send(list(predict_files(predictor(checkpoint), files, options)))
        except L3Error as error:
            pipe.send(error)
        except Exception as error:
            traceback.print_exc()
            # Not the error itself: unpickling one of torch's would import torch into the API.
            pipe.send(RuntimeError(describe(error)))
            return  # CUDA may be unusable now. The next request starts a fresh process.
