"""Carries out `dashboard`: the addresses of its pages, and who may ask for them."""

import ipaddress
import logging
import socket
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

import flask
from werkzeug.exceptions import BadRequest, HTTPException, NotFound
from werkzeug.serving import BaseWSGIServer, make_server

from rl_zoo.config.spec import DashboardSpec
from rl_zoo.console import warn
from rl_zoo.errors import InputError
from rl_zoo.version import __version__
from rl_zoo.workflows.dashboard.compare_page import compare_page
from rl_zoo.workflows.dashboard.run_pages import run_page, runs_page
from rl_zoo.workflows.dashboard.site import Site
from rl_zoo.workflows.dashboard.study_pages import studies_page, study_page
from rl_zoo.workflows.reporting.page import SERVED_POLICY, Link, Page, Section, asset, render_served

_TABS = {"Runs": "./", "Report": "compare", "Studies": "studies"}
_ASSETS = {"page.css": "text/css", "page.js": "text/javascript", "plotly.js": "text/javascript"}
_ASSETS_URL = f"assets/{__version__}"  # A browser keeps them, until another release changes this.
_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
_SECONDS_IN_A_DAY = 86_400


def serve(spec: DashboardSpec) -> None:
    """Serve until a signal comes."""
    server = open_server(spec)
    is_local = server.socket.getsockname()[0] in _LOOPBACK_NAMES
    if not is_local:
        warn(f"there is no login, so whoever can reach {spec.host} can read these runs")
    host = f"[{spec.host}]" if ":" in spec.host else spec.host
    print(f"Showing {spec.folder} at http://{host}:{server.port}/ until Ctrl-C", flush=True)
    server.serve_forever()


def open_server(spec: DashboardSpec) -> BaseWSGIServer:
    app = make_app(spec)
    logging.getLogger("werkzeug").setLevel(logging.WARNING)  # It would print a line for each update of each page.
    # Bound here, since Werkzeug would end the process over a port that is taken.
    family = socket.AF_INET6 if ":" in spec.host else socket.AF_INET
    try:
        listener = socket.create_server((spec.host, spec.port), family=family)
    except OSError as error:
        raise InputError(
            f"cannot listen on {spec.host}, port {spec.port}: {error.strerror}; --port 0 takes any free port"
        ) from error
    with listener:
        return make_server(spec.host, listener.getsockname()[1], app, threaded=True, fd=listener.fileno())


def make_app(spec: DashboardSpec) -> flask.Flask:
    """All routes take GET alone."""
    site = Site(Path(spec.folder).expanduser())
    if not site.root.is_dir():
        raise InputError(f"--folder: there is no folder {site.root}")
    app = flask.Flask(__name__, static_folder=None)

    @app.before_request
    def check_host() -> flask.Response | None:
        if _is_allowed_host(flask.request.headers.get("Host", ""), spec):
            return None
        text = "The dashboard does not answer to this host name. To allow it, start it with --allow-host.\n"
        return flask.Response(text, BadRequest.code, mimetype="text/plain")

    @app.after_request
    def restrict_browser(response: flask.Response) -> flask.Response:
        response.headers["Content-Security-Policy"] = SERVED_POLICY
        response.headers["X-Content-Type-Options"] = "nosniff"
        response.headers["Cross-Origin-Resource-Policy"] = "same-origin"
        return response

    @app.errorhandler(HTTPException)
    def explain(error: HTTPException) -> flask.Response:
        return _respond(Page(error.name, [Section("", error.description or "")]), tab=None, status=error.code)

    @app.get("/")
    def runs() -> flask.Response:
        return _respond(runs_page(site), "Runs")

    @app.get("/run")
    def run() -> flask.Response:
        return _respond(run_page(site, site.run(flask.request.args["run"])), "Runs")

    @app.get("/compare")
    def compare() -> flask.Response:
        selected = [site.run(key) for key in dict.fromkeys(flask.request.args.getlist("run"))]
        return _respond(compare_page(site, selected, flask.request.args.getlist("y")), "Report")

    @app.get("/studies")
    def studies() -> flask.Response:
        return _respond(studies_page(site), "Studies")

    @app.get("/study")
    def study() -> flask.Response:
        return _respond(study_page(site, site.study(flask.request.args["study"])), "Studies")

    @app.get("/file")
    def file() -> flask.Response:
        for path in site.files_of(site.run(flask.request.args["run"])):
            if site.key_of(path) == flask.request.args["name"]:
                return flask.send_file(path.resolve(), "video/mp4" if path.suffix == ".mp4" else "text/plain")
        raise NotFound("The dashboard serves no such file.")

    @app.get(f"/{_ASSETS_URL}/<name>")
    def assets(name: str) -> flask.Response:
        if name not in _ASSETS:
            raise NotFound
        response = flask.Response(asset(name), mimetype=_ASSETS[name])
        response.cache_control.max_age = _SECONDS_IN_A_DAY
        return response

    return app


def _respond(page: Page, tab: str | None, status: int | None = None) -> flask.Response:
    tabs = [Link(title, url, is_current=title == tab) for title, url in _TABS.items()]
    html = render_served(replace(page, tabs=tabs), _ASSETS_URL)
    return flask.Response(html.encode(errors="backslashreplace"), status, mimetype="text/html")


def _is_allowed_host(header: str, spec: DashboardSpec) -> bool:
    """A page on another site can point its own name at this machine, and would then be let to read our pages."""
    with suppress(ValueError):
        name = urlsplit(f"//{header}").hostname or ""
        if "@" not in header and name in (*_LOOPBACK_NAMES, *(each.lower() for each in (spec.host, *spec.allow_host))):
            return True
        if ipaddress.ip_address(spec.host).is_unspecified:  # It listens on all of the machine's addresses.
            return name == socket.gethostname().lower() or bool(ipaddress.ip_address(name))
    return False
