"""The web page's files. They hold no data, and so are served to anyone."""

from pathlib import Path

from fastapi import FastAPI, Request
from fastapi.responses import FileResponse

FOLDER = Path(__file__).with_name("web")
FILES = {"/": FOLDER / "index.html"} | {f"/web/{file.name}": file for file in FOLDER.iterdir()}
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
        file = FILES[request.scope["path"]]
        return FileResponse(file, headers=_HEADERS, media_type=_TYPES.get(file.suffix))

    for path in FILES:
        app.add_route(path, serve, include_in_schema=False)
