"""Command output survives a full disk and appending, and file names stay text."""

import csv
import os
import shutil
import subprocess

import pytest
from helpers import DATA
from helpers.cli import build_command, invoke_cli

from omnipulse.cli.formatting import print_records

LOOP = DATA / "loop_compus.flac"


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    path = tmp_path_factory.mktemp("catalogue") / "music.db"
    assert invoke_cli("add", LOOP, "--db", path).exit_code == 0
    return path


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="requires /dev/full")
def test_full_disk_gives_one_line_of_error(db):
    with open("/dev/full", "wb") as output:
        command = build_command("scan", LOOP, "--db", db, "--csv")
        result = subprocess.run(command, stdout=output, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 1
    assert result.stderr == "error: the output cannot be written: No space left on device\n"


def test_appended_csv_has_one_header(tmp_path, monkeypatch):
    for track in ("a.wav", "b.wav"):
        with (tmp_path / "log.csv").open("a") as output, monkeypatch.context() as patch:
            patch.setattr("sys.stdout", output)
            print_records([{"track": track}], "csv", csv_fields=["track"])
    assert (tmp_path / "log.csv").read_text() == "track\na.wav\nb.wav\n"


def test_csv_escapes_formulas_and_control_characters(capsys):
    record = {"track": "=a.wav", "title": "@SUM(1)\x1b[31m\n", "pitch": -1.5}
    print_records([record], "csv", csv_fields=list(record))
    _, row = csv.reader(capsys.readouterr().out.splitlines())
    assert row == [os.path.join(".", "=a.wav"), "'@SUM(1)\\x1b[31m\\n", "-1.5"]


def test_matrix_csv_escapes_control_characters(tmp_path):
    path = shutil.copy(DATA / "bd_tek.flac", tmp_path / "\x1b[31mx.flac")
    assert invoke_cli("matrix", path, "--out", tmp_path / "m.csv").exit_code == 0
    header, row = csv.reader((tmp_path / "m.csv").read_text().splitlines())
    assert header[1] == row[0] == str(tmp_path / "\\x1b[31mx.flac")
