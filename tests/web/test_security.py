"""Host, Origin and token checks, and what the server exposes."""

import psutil
import pytest
from helpers.server import (
    run_server,
)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1"}, 200),
        ({"Host": "[::1]:1"}, 200),
        ({"Host": "music.test", "Origin": "https://music.test"}, 200),
        ({"Host": "other.test"}, 403),
        ({"Host": "localhost.other.test"}, 403),
        ({"Host": "192.0.2.1"}, 403),
        ({"Host": "[bad"}, 403),
        ({"Origin": "http://other.test"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
    ],
)
def test_only_the_servers_own_names_and_origin_are_served(server, library, headers, status):
    assert server.get("/api/tracks/1/audio", headers=headers).status_code == status
    clip = library.clips[0].read_bytes()
    assert server.post("/api/identify", content=clip, headers=headers).status_code == status


def test_the_server_listens_on_loopback_only(server):
    sockets = psutil.Process(server.process.pid).net_connections()
    assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}


def test_nothing_is_served_but_the_page_and_tracks_by_id(server, library):
    for path, status in {
        "/api/tracks/999/audio": 404,
        f"/api/tracks/{10**30}/audio": 404,
        "/api/tracks/-1/wav": 404,
        "/api/tracks/harbour.flac/audio": 422,
        "/api/tracks/1/scalogram?start=nan": 422,
        "/static/%2e%2e/app.py": 404,
        "/static/%00": 404,
        "/docs": 404,
    }.items():
        response = server.get(path)
        assert (path, response.status_code, list(response.json())) == (path, status, ["error"])
    assert server.delete("/api/tracks/1").status_code == 405
    assert "default-src 'self'" in server.get("/").headers["content-security-policy"]


def test_beyond_loopback_a_token_is_generated_and_required(server, library):
    routes = list_routes(server)
    with run_server(library.db, "--host", "0.0.0.0") as server:
        token = server.link.partition("?token=")[2]
        assert len(token) >= 32
        for path in (
            "/",
            "/?token=é",
            "/openapi.json",
            "/static/js/main.js",
            "/api/tracks/1/audio",
        ):
            assert server.get(path).status_code == 401
            assert server.get(path, headers={"Authorization": "Bearer no"}).status_code == 401
        assert {server.request(*route).status_code for route in routes} == {401}
        bearer = {"Authorization": f"Bearer {token}"}
        for host, status in {"192.0.2.1:8000": 200, "other.test": 403}.items():
            assert server.get("/api/status", headers=bearer | {"Host": host}).status_code == status
        assert server.get(f"/?token={token}").headers["location"] == "/"
        assert server.get("/api/status").status_code == 200  # by its cookie


@pytest.mark.parametrize("headers", [{"Host": "other.test"}, {"Origin": "http://other.test"}])
def test_every_route_checks_the_host_and_origin(server, headers):
    for method, path in list_routes(server):
        assert server.request(method, path, headers=headers).status_code == 403


def list_routes(server):
    paths = server.get("/openapi.json").json()["paths"]
    assert {"/api/map", "/api/find", "/api/duplicates"} < set(paths)
    return [(method, path.format(id=1)) for path, methods in paths.items() for method in methods]
