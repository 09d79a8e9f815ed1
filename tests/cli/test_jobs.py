"""``label``, ``group`` and ``compare DIRECTORY DIRECTORY`` take every input and output format."""

import csv
import shutil
from pathlib import Path

import pytest
from distributed import LocalCluster
from helpers import DATA
from helpers.cli import invoke_cli, invoke_cli_json

PATTERNS = {"kick": "bd_*", "=cymbal": "drum_cymbal_*"}
COMMANDS = {
    "label": ("label", "audio", "--examples", "audio"),
    "group": ("group", "audio"),
    "compare": ("compare", "audio/kick", "audio/=cymbal"),
}
JSON_KEYS = {
    "label": {"track", "label", "best_label", "confidence", "runner_up"},
    "group": {"track", "group", "is_medoid", "x", "y"},
    "compare": {"a", "b", "distance", "standard_error", "p_value"},
}

parametrize_commands = pytest.mark.parametrize("command", COMMANDS)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """Two classes of audio, their fingerprints, and a catalogue that also has another sound."""
    root = tmp_path_factory.mktemp("library")
    for label, pattern in PATTERNS.items():
        (directory := root / "audio" / label).mkdir(parents=True)
        for path in DATA.glob(pattern):
            shutil.copy(path, directory)
        invoke_cli_json("fingerprint", directory, "--out", root / "fingerprints" / label)
    invoke_cli_json("add", root / "audio", DATA / "misc_crow.flac", "--db", root / "sounds.db")
    (root / "empty").mkdir()
    return root


@pytest.fixture(autouse=True)
def _enter_library(library, monkeypatch):
    monkeypatch.chdir(library)


def assert_same_results(actual, expected):
    """Compare all but the paths, which are absolute when stored, and the rotation of the map."""
    assert len(actual) == len(expected)
    for record, expected_record in zip(actual, expected, strict=True):
        for key in record.keys() - {"track", "a", "b", "x", "y"}:
            assert record[key] == pytest.approx(expected_record[key], abs=0.01), key


@parametrize_commands
def test_fingerprints_and_catalogue_give_the_results_of_audio(command):
    arguments = COMMANDS[command]
    expected = invoke_cli_json(*arguments)
    assert expected[0].keys() >= JSON_KEYS[command]
    assert_same_results(invoke_cli_json(*arguments, "--db", "sounds.db"), expected)
    with_fingerprints = [each.replace("audio", "fingerprints") for each in arguments]
    assert_same_results(invoke_cli_json(*with_fingerprints), expected)


def test_scheduler_gives_the_local_results():
    options = {"processes": False, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=1, threads_per_worker=1, protocol="tcp", **options) as cluster:
        for arguments in COMMANDS.values():
            worker = cluster.workers[0]
            task_count = worker.state.executed_count
            results = invoke_cli_json(*arguments, "--scheduler", cluster.scheduler_address)
            assert worker.state.executed_count > task_count
            assert_same_results(results, invoke_cli_json(*arguments))


@parametrize_commands
def test_csv_has_the_json_keys(command):
    rows = list(csv.DictReader(invoke_cli(*COMMANDS[command], "--csv").stdout.splitlines()))
    assert len(rows) == (1 if command == "compare" else 8)
    assert rows[0].keys() >= JSON_KEYS[command]
    assert not any(cell.startswith("=") for row in rows for cell in row.values())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("label empty --examples audio", "no sounds to label"),
        ("label audio --examples empty", "empty: expected one subdirectory"),
        ("label audio --examples missing.csv", "missing.csv: No such file"),
        ("label audio --examples audio --db sounds.db --slices 8", "different settings: slices"),
        ("group empty", "empty: no audio files"),
        ("group empty --db sounds.db", "empty: no track of the catalogue"),
        ("group fingerprints --slices 8", "different settings: slices"),
        ("compare audio empty", "empty: a set needs at least 3 usable sounds, got 0"),
    ],
)
def test_errors_name_the_cause(arguments, message):
    result = invoke_cli(*arguments.split())
    assert result.exit_code == 1
    assert message in result.stderr


def test_label_gives_no_label_to_an_unknown_sound():
    arguments = (
        "label",
        DATA / "drum_heavy_kick.flac",
        DATA / "misc_crow.flac",
        "--examples",
        "audio",
    )
    assert [sound["label"] for sound in invoke_cli_json(*arguments)] == ["kick", None]
    assert None not in [
        each["label"] for each in invoke_cli_json(*arguments, "--min-confidence", 0)
    ]


def test_evaluate_prints_and_draws_the_confusion_matrix(tmp_path):
    arguments = "label", "--examples", "audio", "--evaluate"
    assert invoke_cli_json(*arguments) == [
        {"accuracy": 1, "labels": ["=cymbal", "kick"], "confusion_matrix": [[4, 0], [0, 4]]}
    ]
    assert "kick,kick,4" in invoke_cli(*arguments, "--csv").stdout.splitlines()
    table = invoke_cli(*arguments, "--plot", tmp_path / "matrix.svg").stdout
    assert ["2", "kick", "100%", ".", "4"] in [line.split() for line in table.splitlines()]
    assert "accuracy: 100.0%" in (tmp_path / "matrix.svg").read_text()


def test_group_links_and_draws_the_groups(library, tmp_path):
    result = invoke_cli(
        "group", "audio", "--link-to", tmp_path / "out", "--plot", tmp_path / "a.svg"
    )
    assert result.stdout.count("medoid") == 2
    linked = {frozenset(map(Path.resolve, d.iterdir())) for d in tmp_path.glob("out/*")}
    assert linked == {frozenset((library / "audio" / label).iterdir()) for label in PATTERNS}
    assert "8 sounds in 2 groups" in (tmp_path / "a.svg").read_text()
