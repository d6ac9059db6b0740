"""This serves the web page's files. They hold no users' data, so they need no API key."""

from pathlib import Path

from fastapi import FastAPI, Request
from fastapi.responses import FileResponse, JSONResponse

FOLDER = Path(__file__).with_name("web")
_FILES = {"/": FOLDER / "index.html"} | {
    f"/web/{file.relative_to(FOLDER).as_posix()}": file for file in FOLDER.rglob("*.*")
}
_RENDERERS = "/web/tasks.json"
"""This path lists the tasks that have a renderer, so that no script has to name them."""
PATHS = (*_FILES, _RENDERERS)
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    "Cache-Control": "no-cache",
    "Referrer-Policy": "no-referrer",
}


def add_to(app: FastAPI) -> None:
    def serve(request: Request) -> FileResponse:
        file = _FILES[request.scope["path"]]
        return FileResponse(file, headers=_HEADERS, media_type=_TYPES.get(file.suffix))

    def list_renderers(request: Request) -> JSONResponse:
        return JSONResponse(sorted(file.stem for file in FOLDER.glob("tasks/*.js")), 200, _HEADERS)

    app.add_route(_RENDERERS, list_renderers, include_in_schema=False)
    for path in _FILES:
        app.add_route(path, serve, include_in_schema=False)
