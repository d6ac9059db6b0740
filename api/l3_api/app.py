"""Puts the API together."""

from fastapi import FastAPI

import l3
from l3.service.backend import Backend
from l3_api import problems
from l3_api.guard import Guard
from l3_api.importer import Importer
from l3_api.inference import Inference
from l3_api.routes import checkpoints, datasets, health, jobs, metrics


def create_app(backend: Backend, importer: Importer, inference: Inference) -> FastAPI:
    # No documentation pages: they would run scripts from another site on this origin.
    app = FastAPI(title="l3", version=l3.__version__, docs_url=None, redoc_url=None)
    app.state.backend = backend
    app.state.importer = importer
    app.state.inference = inference
    app.add_middleware(Guard, settings=backend.settings)
    problems.add_handlers(app)
    for collection in (datasets, jobs, checkpoints, metrics, health):
        app.include_router(collection.router)
    return app
