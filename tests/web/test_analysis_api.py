"""The routes behind the Map, Find and Duplicates views."""

import asyncio
import io
from base64 import b64decode, b64encode

import httpx
import numpy as np
import pytest
from helpers.cli import invoke_cli_json
from helpers.server import EVENTS_DURATION_S, parse_lines, post_file
from matplotlib.image import imread

import omnipulse as op
from omnipulse.web import scalogram_png
from omnipulse.web.app import create_app
from omnipulse.web.routes import analyses
from omnipulse.web.security import AccessPolicy


@pytest.fixture(scope="module")
def recording(server, library):
    (line,) = parse_lines(post_file(server, "segments", library.events))
    return line


def test_the_map_equals_the_command_line_output(server, library):
    points = server.get("/api/map").json()["tracks"]
    expected = invoke_cli_json("group", "--db", library.db)
    assert {point["track"]: point["group"] for point in points} == {
        line["track"]: line["group"] for line in expected
    }
    assert {point["id"] for point in points} == set(library.ids.values())
    assert server.get("/api/map/matches?q=oresund").json() == {"ids": [library.ids["harbour.flac"]]}


def test_find_equals_the_python_api(server, library, recording):
    query = {"example": "2-2.5", "negative": "5-5.4", "top": 4, "name": library.events}
    response = server.post("/api/find", content=recording["segments"], params=query)
    segments = op.compute_segments(library.events)
    expected = op.find_similar_segments(
        segments.select(2, 2.5), segments, negatives=segments.select(5, 5.4), top=4
    )
    assert response.json()["hits"] == [pytest.approx(vars(hit), abs=1e-3) for hit in expected]


def test_the_scalogram_of_a_recording_shows_its_first_event_at_its_time(recording):
    assert recording["seconds"] == pytest.approx(EVENTS_DURATION_S, abs=0.02)
    brightness = imread(io.BytesIO(b64decode(recording["scalogram"])))[..., :3].mean(axis=(0, 2))
    onset = np.argmax(brightness > 0.3 * brightness.max()) / len(brightness)
    assert onset * EVENTS_DURATION_S == pytest.approx(2, abs=0.1)


def test_an_overview_pools_any_length_to_a_bounded_width(monkeypatch):
    monkeypatch.setattr(scalogram_png, "MAX_OVERVIEW_COLUMNS", 16)
    columns = np.random.default_rng(0).random((96, 3), np.float32)
    overview = scalogram_png.Overview(n_bands=3)
    for block in np.split(columns, [5, 6, 50]):
        overview.append_columns(block)
    expected = columns.reshape(12, 8, 3).max(axis=1)
    assert overview.render_png(0, 96) == scalogram_png.encode_png(expected)


@pytest.mark.parametrize(
    ("query", "status", "message"),
    [
        ({}, 422, "at least one"),
        ({"example": "1"}, 422, "expected an interval"),
        ({"example": "nan-inf"}, 422, "start_s"),
        ({"example": "3-2"}, 422, "greater than"),
        ({"example": "99-100"}, 422, "start_s"),
        ({"example": ["1-2"] * 101}, 422, "at most 100"),
        ({"track": 999}, 404, "no track 999"),
        ({"track": [1] * 100}, 413, "limit of 10 minutes"),
    ],
)
def test_an_invalid_find_query_is_rejected(server, recording, query, status, message):
    response = server.post("/api/find", content=recording["segments"], params=query)
    assert response.status_code == status
    assert message in response.json()["error"]


def test_invalid_segments_are_rejected(server, library, recording):
    data = b64decode(recording["segments"])
    corrupt = [data[:5], data[:-1], bytes(8), data[:8] + b"\xff" * (len(data) - 8)]
    for content in [library.events.read_bytes(), *map(b64encode, corrupt)]:
        response = server.post("/api/find?example=1-2", content=content)
        assert response.status_code == 422
        assert "expected the `segments` text" in response.json()["error"]


@pytest.mark.parametrize(
    ("constant", "routes"),
    [
        ("MAX_TRACK_COUNT", ["map", "map/matches", "duplicates"]),
        ("MAX_DUPLICATES_HOURS", ["duplicates"]),
    ],
)
def test_a_catalogue_beyond_the_limit_is_rejected(library, monkeypatch, constant, routes):
    async def get_route(route):
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as client:
            return await client.get(f"http://localhost/api/{route}")

    monkeypatch.setattr(analyses, constant, 0)
    app = create_app([library.db], AccessPolicy.create_for_address("127.0.0.1"))
    for route in routes:
        response = asyncio.run(get_route(route))
        assert response.status_code == 413
        assert "the limit is 0" in response.json()["error"]
