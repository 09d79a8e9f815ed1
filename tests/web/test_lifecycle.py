"""The server's start, its workers, and its exit."""

import mimetypes
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from helpers.audio_files import write_audio
from helpers.cli import invoke_cli, invoke_cli_json
from helpers.server import (
    post_file,
    run_server,
    wait_until,
)
from helpers.synthesis import synthesize_music

from omnipulse.web.app import create_app
from omnipulse.web.security import AccessPolicy


def test_the_server_follows_changes_and_replaces_dead_workers(library, tmp_path):
    db = Path(shutil.copy(library.db, tmp_path))
    with run_server(db) as server:
        assert post_file(server, "identify", library.unknown).json()["matches"] == []
        new = write_audio(tmp_path / "new.wav", synthesize_music(20, seed=99)).rename(
            tmp_path / "new.html"
        )
        (track,) = invoke_cli_json("add", new, "--db", db)
        for route in ("identify", "rank") * 2:
            assert (
                post_file(server, route, library.unknown).json()["matches"][0]["id"] == track["id"]
            )

        audio = f"/api/tracks/{track['id']}/audio"
        assert server.get(audio).headers["content-type"] == "application/octet-stream"
        new.write_text("no longer audio")
        assert server.get(audio).status_code == 422
        invoke_cli_json("remove", new, "--db", db)
        assert server.get(audio).status_code == 404

        for child in psutil.Process(server.process.pid).children():
            if "LokyProcess" in " ".join(child.cmdline()):
                child.kill()
                break
        else:
            pytest.fail("no worker was matches")
        wait_until(lambda: post_file(server, "identify", library.clips[0]).status_code == 200)

        db.unlink()
        response = server.get("/api/status")
        assert (response.status_code, str(db) in response.json()["error"]) == (503, True)


def test_a_startup_error_is_one_line(server, library, tmp_path):
    for arguments, cause in [
        (["--db", tmp_path / "none.db", "--port", 0], "no such catalogue"),
        (["--db", library.db, "--port", server.base_url.port], "already in use"),
    ]:
        result = invoke_cli("serve", *arguments)
        assert (result.exit_code, result.stderr.count("\n")) == (1, 1)
        assert cause in result.stderr
    assert invoke_cli("serve", "--token", "short").exit_code == 2


def test_a_missing_extra_names_the_install_command():
    script = "import sys; sys.modules['uvicorn'] = None; from omnipulse.cli import main; main()"
    result = subprocess.run([sys.executable, "-c", script, "serve"], capture_output=True, text=True)
    assert result.returncode == 1
    assert 'pip install ".[web]"' in result.stderr


@pytest.mark.parametrize(("signal_name", "expected_status"), [("SIGHUP", 0), ("SIGKILL", -9)])
def test_workers_exit_with_the_server(library, signal_name, expected_status):
    with run_server(library.db, expected_status=expected_status) as server:
        server.get("/api/status")
        workers = psutil.Process(server.process.pid).children()
        assert len(workers) >= 2
        server.process.send_signal(signal.Signals[signal_name])
        server.process.wait(60)
        wait_until(lambda: not any(map(is_running, workers)))


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_scripts_have_their_media_type_whatever_the_system_maps(library):
    mimetypes.add_type("text/plain", ".js")  # as some Windows registries do
    create_app([library.db], AccessPolicy.create_for_address("127.0.0.1"))
    assert mimetypes.guess_file_type("main.js")[0] == "text/javascript"
