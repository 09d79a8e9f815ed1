"""The JSON API, through a real server on loopback."""

import http.client
import io
import json
import socket
from pathlib import Path

import numpy as np
import pytest
import soundfile
from helpers import RATE
from helpers.audio_files import encode_audio
from helpers.cli import invoke_cli_json
from helpers.server import (
    TRACK_COUNT,
    TRACK_DURATION_S,
    TRACK_TAGS,
    parse_lines,
    post_file,
    wait_until,
    write_silence,
)
from matplotlib.image import imread

import omnipulse as op
from omnipulse.web.routes.recordings import SEGMENTS_LIMIT, WAV_LIMIT
from omnipulse.web.uploads import (
    CLIP_LIMIT,
    RECORDING_LIMIT,
    LimitExceededError,
    Upload,
    UploadLimit,
)

UPLOAD_LIMITS = {
    **dict.fromkeys(["identify", "rank", "scalogram"], CLIP_LIMIT),
    **dict.fromkeys(["scan", "segments"], RECORDING_LIMIT),
    "wav": WAV_LIMIT,
}
UPLOAD_ROUTES = list(UPLOAD_LIMITS)


def test_identify_equals_the_command_line_output(server, library):
    for clip in (library.clips[0], library.clips[4], library.unknown):
        result = post_file(server, "identify", clip).json()
        assert [result] == invoke_cli_json("identify", clip, "--db", library.db)
        offsets = [match["offset"] for match in result["matches"]]
        assert offsets == ([] if clip == library.unknown else [pytest.approx(12, abs=0.1)])


def test_rank_equals_the_command_line_output(server, library):
    result = post_file(server, "rank", library.clips[0], top=3).json()
    assert [result] == invoke_cli_json("rank", library.clips[0], "--db", library.db, "--top", 3)
    assert result["matches"][0]["title"] == "Harbour Lights"


def test_scan_equals_the_command_line_output(server, library):
    plays = parse_lines(post_file(server, "scan", library.broadcast))
    assert plays == invoke_cli_json("scan", library.broadcast, "--db", library.db)
    assert [Path(play["track"]).name for play in plays] == ["harbour.flac", "meadow.wma"]


def test_scan_reports_its_progress_on_request(server, library):
    first, *middle, last = parse_lines(post_file(server, "scan", library.broadcast, progress=True))
    assert (first, last) == ({"event": "length", "seconds": 65}, {"event": "end"})
    progress_s = [line["seconds"] for line in middle if line.get("event") == "progress"]
    assert progress_s == sorted(progress_s)
    assert 55 < progress_s[-1] <= 65
    assert sum("event" not in line for line in middle) == 2


def test_tracks_are_listed_as_on_the_command_line_and_can_be_filtered(server, library):
    def list_names(**query):
        page = server.get("/api/tracks", params=query).json()
        return page["total"], [Path(track["track"]).name for track in page["tracks"]]

    assert server.get("/api/tracks").json()["tracks"] == invoke_cli_json("list", "--db", library.db)
    assert list_names(q="LIGHTS öresund") == (1, ["harbour.flac"])
    assert list_names(q="%' OR 1") == (0, [])
    assert list_names(offset=1, limit=2) == (TRACK_COUNT, sorted(library.ids)[1:3])


def test_a_track_ranks_the_others_without_its_file(server, library):
    track_id = library.ids["missing.flac"]
    matches = server.get(f"/api/tracks/{track_id}/rank").json()["matches"]
    assert {match["id"] for match in matches} == set(library.ids.values()) - {track_id}
    assert server.get(f"/api/tracks/{track_id}").json()["missing"] is True
    for route in ("audio", "wav", "scalogram"):
        response = server.get(f"/api/tracks/{track_id}/{route}")
        assert response.status_code == 410
        assert response.json()["error"].endswith("missing.flac: the file is missing")


def test_the_schema_describes_the_responses(server, library):
    schema = server.get("/openapi.json").json()
    assert all("requestBody" in schema["paths"][f"/api/{route}"]["post"] for route in UPLOAD_ROUTES)
    for name, result in {
        "Match": post_file(server, "identify", library.clips[0]).json()["matches"][0],
        "Neighbour": post_file(server, "rank", library.clips[0]).json()["matches"][0],
        "Play": parse_lines(post_file(server, "scan", library.clips[0]))[0],
        "ListedTrack": server.get("/api/tracks/1").json(),
        "Status": server.get("/api/status").json(),
    }.items():
        assert set(schema["components"]["schemas"][name]["properties"]) == set(result)


def test_audio_is_sent_whole_or_in_ranges(server, library):
    for name in ("harbour.flac", list(TRACK_TAGS)[4]):
        url, stored = (
            f"/api/tracks/{library.ids[name]}/audio",
            (library.audio_directory / name).read_bytes(),
        )
        assert server.get(url).content == stored
        assert server.get(url, headers={"Range": "bytes=10-99"}).content == stored[10:100]


def test_any_track_is_a_seekable_wav_file(server, library):
    url = f"/api/tracks/{library.ids['harbour.flac']}/wav"
    whole = server.get(url).content
    samples, rate = soundfile.read(io.BytesIO(whole))
    assert (rate, len(samples)) == (2 * RATE, 2 * RATE * TRACK_DURATION_S)
    assert np.corrcoef(samples[::2], library.signals[0])[0, 1] > 0.99
    for byte_range, part in [
        ("0-1", whole[:2]),
        ("41-300001", whole[41:300002]),
        ("999-", whole[999:]),
    ]:
        response = server.get(url, headers={"Range": f"bytes={byte_range}"})
        assert (response.status_code, response.content) == (206, part)
    assert server.get(url, headers={"Range": f"bytes={len(whole)}-"}).status_code == 416


def test_the_scalograms_of_a_clip_and_its_track_are_aligned(server, library):
    def draw_track(start):
        url = f"/api/tracks/{library.ids['harbour.flac']}/scalogram"
        return imread(io.BytesIO(server.get(url, params={"start": start, "seconds": 6}).content))

    clip = imread(io.BytesIO(post_file(server, "scalogram", library.clips[0]).content))
    assert np.abs(draw_track(12) - clip).mean() < 0.1 * np.abs(draw_track(12.1) - clip).mean()
    opaque = [draw_track(start)[..., 3].mean() for start in (-99, -3, 12, 27, 99)]
    assert opaque == pytest.approx([0, 0.5, 1, 0.5, 0], abs=0.02)


@pytest.mark.parametrize("route", UPLOAD_ROUTES)
def test_an_invalid_upload_is_rejected_by_name(server, library, route):
    playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:6\n#EXTINF:6,\n{library.clips[0]}\n#EXT-X-ENDLIST\n"
    header = library.clips[0].read_bytes()[:44]
    for name, body in [
        ("a.wav", b""),
        ("b.mp3", b"text" * 99),
        ("c.m3u8", playlist),
        ("d", header),
    ]:
        response = server.post(f"/api/{route}", content=body, params={"name": name})
        assert response.status_code == 422
        assert response.json()["error"].startswith(f"{name}: ")
    assert server.post(f"/api/{route}", files={"file": header}).status_code == 415


def test_corrupt_audio_causes_no_server_error(server, library):
    rng = np.random.default_rng(0)
    for suffix in (".mp3", ".m4a", ".webm", ".opus", ".wma"):
        valid = np.frombuffer(encode_audio(suffix, library.signals[0][: 2 * RATE]), np.uint8)
        for route in UPLOAD_ROUTES:
            corrupt = valid[: rng.integers(len(valid) // 2, len(valid))].copy()
            corrupt[rng.integers(0, 2_000, 5)] = rng.integers(0, 256, 5)
            assert server.post(f"/api/{route}", content=corrupt.tobytes()).status_code in (
                200,
                413,
                422,
            )


def test_warnings_are_included_in_the_response(server, library, tmp_path):
    truncated = tmp_path / "truncated.wav"
    truncated.write_bytes(library.clips[0].read_bytes()[:100_000])
    (warning,) = post_file(server, "identify", truncated).json()["warnings"]
    assert warning.startswith(f"{truncated}: the file is incomplete")


@pytest.mark.parametrize(("route", "limit"), [*UPLOAD_LIMITS.items(), ("find", SEGMENTS_LIMIT)])
def test_too_many_bytes_are_rejected_before_any_is_sent(server, route, limit):
    connection = http.client.HTTPConnection("127.0.0.1", server.base_url.port, timeout=60)
    connection.request("POST", f"/api/{route}", headers={"Content-Length": limit.bytes + 1})
    with connection.getresponse() as response:
        assert response.status == 413
        assert f"{limit.bytes // 10**6} MB" in json.load(response)["error"]
    connection.close()


def test_too_many_bytes_are_rejected_without_a_stated_length(server):
    chunks = (bytes(10**6) for _ in range(CLIP_LIMIT.bytes // 10**6 + 1))
    assert server.post("/api/identify", content=chunks).status_code == 413


@pytest.mark.parametrize("route", UPLOAD_ROUTES)
def test_a_small_file_of_too_much_audio_is_rejected(server, route, tmp_path):
    limit = UPLOAD_LIMITS[route]
    response = post_file(server, route, write_silence(tmp_path / "long.flac", limit.seconds + 5))
    assert response.status_code == 413
    assert f"longer than the limit of {limit.seconds // 60} minutes" in response.json()["error"]


def test_the_decoded_length_counts_even_if_the_packets_claim_less(library, monkeypatch):
    monkeypatch.setattr(Upload, "estimate_duration", lambda self: 0)
    upload = Upload(library.clips[0], "clip", UploadLimit(10**6, seconds=5))
    with pytest.raises(LimitExceededError), upload.open_file() as file:
        op.load(file, rate=8_000)


def test_the_name_of_an_upload_is_never_opened(server, library):
    for route in ("identify", "rank"):
        result = post_file(server, route, library.clips[0], name=library.clips[1]).json()
        assert result["matches"][0]["title"] == "Harbour Lights"


def test_an_abandoned_scan_or_upload_deletes_its_temporary_files(
    server, library, upload_directory, tmp_path
):
    hours = write_silence(tmp_path / "hours.flac", RECORDING_LIMIT.seconds - 5).read_bytes()
    with server.stream("POST", "/api/scan?progress=1", content=hours) as response:
        line_iterator = response.iter_lines()
        next(line for line in line_iterator if "progress" in line)
        assert list(upload_directory.glob("omnipulse-*"))
        assert post_file(server, "identify", library.clips[0]).json()["matches"]
        with server.stream(
            "POST", "/api/scan?progress=1", content=library.clips[0].read_bytes()
        ) as queued:
            events = (json.loads(line)["event"] for line in queued.iter_lines())
            assert (next(events), next(events)) == ("length", "waiting")
        wait_until(lambda: len(list(upload_directory.glob("omnipulse-*"))) == 1)
    wait_until(lambda: not list(upload_directory.glob("omnipulse-*")))

    with socket.create_connection(("127.0.0.1", server.base_url.port)) as connection:
        connection.sendall(
            b"POST /api/rank HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n"
        )
        wait_until(lambda: list(upload_directory.glob("omnipulse-*")))
    wait_until(lambda: not list(upload_directory.glob("omnipulse-*")))


def test_tracks_are_sorted_and_selected_by_id(server, library):
    def list_ids(**query):
        return [track["id"] for track in server.get("/api/tracks", params=query).json()["tracks"]]

    by_duration = list_ids(sort="duration")
    assert by_duration[0] == library.ids["drum_snare_soft.flac"]
    assert list_ids(sort="duration", descending=True) == by_duration[::-1]
    assert list_ids(id=[3, 1, 999], sort="id") == [1, 3]
    response = server.get("/api/tracks", params={"id": list(range(1001))})
    assert (response.status_code, response.json()["error"][:3]) == (422, "id:")


def test_an_upload_is_transcoded_to_wav(server, library):
    response = post_file(server, "wav", library.audio_directory / "meadow.wma")
    samples, rate = soundfile.read(io.BytesIO(response.content))
    assert len(samples) / rate == pytest.approx(TRACK_DURATION_S, abs=0.2)
    assert samples.std() == pytest.approx(library.signals[1].std(), rel=0.1)
