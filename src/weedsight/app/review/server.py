"""This serves one field's page and its tiles, on this machine alone."""

import secrets
import socket
import webbrowser

import uvicorn
from fastapi import FastAPI, Response
from nicegui import app as page_app
from nicegui import ui

from weedsight.app.review.field import open_for_review
from weedsight.app.review.guard import Guard
from weedsight.app.review.page import Page
from weedsight.data.imagery.frames import Frame
from weedsight.errors import ParameterError

HOST, ZOOMS = "127.0.0.1", range(8, 31)


def serve(source: str, output: str | None, port: int, browser: bool) -> None:
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise ParameterError(f"Port {port} cannot be used ({error.strerror}). Give another, or none.") from error
    field, token, port = open_for_review(source, output), secrets.token_urlsafe(16), listener.getsockname()[1]

    @page_app.get("/tiles/{layers}/{zoom}/{column}/{row}")
    def tile(layers: str, zoom: int, column: int, row: int) -> Response:
        if zoom not in ZOOMS or not 0 <= min(column, row) <= max(column, row) < 2**zoom:
            return Response(status_code=404)
        picture = field.tile(list(dict.fromkeys(layers.split(",")))[:8], Frame.of_tile(zoom, column, row))
        return Response(picture, media_type="image/png", headers={"Cache-Control": "max-age=3600"})

    @ui.page("/", reconnect_timeout=60)
    def page() -> None:
        Page(field)

    app, address = FastAPI(openapi_url=None), f"http://{HOST}:{port}/{token}/"
    ui.run_with(
        app, title="weedsight review", mount_path=f"/{token}", gzip_middleware_factory=None, show_welcome_message=False
    )
    print(f"Review {field.name} at {address}\nPress Ctrl+C to end. Marks are in {field.notes.folder}", flush=True)
    if browser:
        webbrowser.open(address)
    uvicorn.Server(uvicorn.Config(Guard(app, port, token), log_level="warning", timeout_graceful_shutdown=2)).run(
        [listener]
    )
