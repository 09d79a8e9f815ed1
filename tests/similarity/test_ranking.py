"""Fingerprints, and `rank`, `compare` and `matrix` over them."""

import csv
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from helpers import DATA, RATE
from helpers.audio_files import write_audio
from helpers.cli import invoke_cli, invoke_cli_json
from helpers.synthesis import synthesize_music
from scipy import signal

import omnipulse as op
from omnipulse import parallel
from omnipulse.settings import CLOUDS, METRICS
from omnipulse.similarity import fingerprints

PATHS = [str(DATA / f"{name}.flac") for name in ("bd_haus", "bd_tek", "elec_ping", "tabla_na")]


@pytest.fixture(scope="module")
def recordings():
    return [op.fingerprint(path) for path in sorted(DATA.glob("*.flac"))]


def test_silence_sine_and_noise_match_their_own_class(tmp_path):
    for k, (directory, seconds) in enumerate((("queries", 3), ("others", 4))):
        n = np.arange(seconds * RATE)
        write_audio(tmp_path / directory / "silence.wav", 0.0 * n)
        write_audio(tmp_path / directory / "sine.wav", np.sin((0.12 + k / 50) * n) / 2)
        write_audio(
            tmp_path / directory / "noise.wav", np.random.default_rng(k).normal(0, 0.1, len(n))
        )
    for query in (tmp_path / "queries").iterdir():
        (record,) = invoke_cli_json("rank", query, tmp_path / "others")
        assert record["matches"][0]["track"] == str(tmp_path / "others" / query.name)


@pytest.mark.parametrize("name", ["drum_snare_hard", "guit_e_slide", "loop_industrial", "bd_tek"])
def test_copies_are_nearest_neighbours(recordings, tmp_path, name):
    path = str(DATA / f"{name}.flac")
    samples, rate = soundfile.read(path)
    other = op.rank(path, [recording for recording in recordings if recording.track != path])[
        0
    ].distance
    assert (
        op.compare(path, write_audio(tmp_path / "a.aiff", samples, rate, subtype="PCM_24")) < 1e-5
    )
    for gain in (1e-4, 1e3):
        assert op.compare(path, gain * samples, sample_rate=rate) < other / 1_000
    upsampled = signal.resample_poly(samples, 96_000, rate)
    assert op.compare(path, upsampled, sample_rate=96_000) < other / 5
    for suffix in (".mp3", ".ogg", ".m4a", ".opus"):
        assert (
            op.rank(write_audio(tmp_path / f"a{suffix}", samples, rate), recordings)[0].track
            == path
        )


@pytest.mark.parametrize("metric", METRICS)
def test_distance_is_independent_of_input_type_and_batch(tmp_path, metric):
    distances = op.matrix(PATHS, metric=metric).distances
    assert np.array_equal(distances, distances.T)
    assert np.array_equal(distances == 0, np.eye(4, dtype=bool))
    saved = [file for _, file in op.save_fingerprints(PATHS, tmp_path)]
    np.testing.assert_allclose(op.matrix(saved[:2], metric=metric), distances[:2, :2], rtol=1e-6)
    assert op.compare(PATHS[0], saved[3], metric=metric) == pytest.approx(distances[0, 3], rel=1e-6)
    ranked = op.rank(saved[0], PATHS, metric=metric)
    assert [match.track for match in ranked] == [PATHS[k] for k in distances[0].argsort()]
    assert [match.distance for match in ranked] == pytest.approx(np.sort(distances[0]), rel=1e-6)


@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize("cloud", CLOUDS)
def test_embedding_distance_is_tight_lower_bound_of_exact(cloud, p):
    settings = op.Settings(cloud=cloud, p=p, slices=32, quantiles=None)
    a, b = (op.fingerprint(path, settings=settings) for path in PATHS[1:3])
    metric = op.SlicedWasserstein(a.cloud.dim, 32, p=p, orthogonal=cloud == "learned")
    expected = metric.distance(a.cloud, b.cloud)
    assert op.matrix(PATHS[:3], settings=settings).distances[1, 2] == pytest.approx(expected, 1e-6)
    approximation = op.compare(*PATHS[1:3], settings=replace(settings, quantiles=500))
    assert 0.95 * expected < approximation < 1.0001 * expected


def test_multi_tile_matrix_is_correct(recordings):
    indices = np.arange(600) % len(recordings)
    expected = op.matrix(recordings).distances[np.ix_(indices, indices)]
    np.testing.assert_allclose(op.matrix([recordings[k] for k in indices]), expected, rtol=1e-6)


def test_workers_give_equal_results_and_report_errors(monkeypatch):
    monkeypatch.setattr(parallel, "MIN_PARALLEL_COST_S", 0)
    errors = []
    parallel_matrix = op.matrix([*PATHS, "missing.wav"], jobs=2, on_error=errors.append)
    np.testing.assert_allclose(parallel_matrix, op.matrix(PATHS, jobs=1), rtol=1e-5)
    assert [str(error) for error in errors] == ["missing.wav: No such file or directory"]


def test_no_file_is_decoded_twice(monkeypatch):
    decoded, iter_chunks = [], fingerprints.iter_clip_chunks

    def record_clip(clip, **options):
        decoded.append(clip)
        return iter_chunks(clip, **options)

    monkeypatch.setattr(fingerprints, "iter_clip_chunks", record_clip)
    alias = str(DATA / ".." / "data" / "bd_haus.flac")
    assert len(op.rank(alias, [*PATHS, alias, *PATHS], jobs=1)) == 4
    assert len(decoded) == 4


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("n", [1, 2, 5, 300])
def test_very_short_clip_has_finite_distance(metric, n):
    clip = np.random.default_rng(n).normal(size=n)
    assert 0 < op.compare(clip, PATHS[0], sample_rate=44_100, metric=metric) < np.inf


def test_energy_cloud_rejects_silence(tmp_path):
    result = invoke_cli(
        "compare", write_audio(tmp_path / "a.wav", np.zeros(999)), PATHS[0], "--cloud", "energy"
    )
    assert result.exit_code == 1
    assert 'a.wav: cloud="energy" requires non-silent audio' in result.stderr


def test_short_sound_in_long_silence_is_sampled(recordings):
    sound = op.load(PATHS[3], rate=8_000)
    padded = np.pad(sound, (8_000 * 103, 8_000 * 200))
    assert op.rank(padded, recordings, sample_rate=8_000)[0].track == PATHS[3]


def test_fingerprint_settings_are_inferred_and_checked(tmp_path):
    op.fingerprint(PATHS[0], settings=op.Settings(Q=3)).save(tmp_path / "a.npz")
    op.fingerprint(PATHS[1], settings=op.Settings(Q=5)).save(tmp_path / "b.npz")
    assert op.compare(PATHS[0], tmp_path / "a.npz") == 0
    with pytest.raises(op.AudioError, match=r"b\.npz: .* different settings: Q=5 instead of 3"):
        op.compare(tmp_path / "a.npz", tmp_path / "b.npz")


def test_save_fingerprints_writes_without_being_iterated(tmp_path):
    op.save_fingerprints(PATHS[:2], tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "bd_haus.flac.npz",
        "bd_tek.flac.npz",
    ]


def test_start_and_end_select_part_of_the_query(tmp_path):
    parts = [op.load(path, rate=RATE) for path in PATHS[2:]]
    gap = np.zeros(61 * RATE - len(parts[0]))
    query = write_audio(tmp_path / "query.wav", np.concatenate([parts[0], gap, parts[1]]))
    assert op.rank(query, PATHS, end=1)[0].track == PATHS[2]
    output = invoke_cli("rank", query, *PATHS, "--start", "1:00.5", "--top", 1, "--csv").stdout
    (row,) = csv.DictReader(output.splitlines())
    assert (row["query"], row["rank"], row["track"]) == (str(query), "1", PATHS[3])
    assert op.rank(query, [query], start=60)[0].distance > 0  # Candidates are used whole.


@pytest.mark.parametrize(
    ("interval", "message"),
    [
        ({"start": 9}, "it ends at"),
        ({"start": -1}, "start"),
        ({"start": 2, "end": 1}, "start < end"),
    ],
)
def test_invalid_interval_is_rejected(interval, message):
    with pytest.raises(op.InputError, match=message):
        op.rank(PATHS[0], PATHS, **interval)


def test_exclude_self_omits_the_query_but_not_its_copies(tmp_path):
    copy = shutil.copy(PATHS[0], tmp_path)
    ((_, saved),) = op.save_fingerprints(PATHS[0], tmp_path)
    for query in (PATHS[0], saved):
        matches = op.rank(query, [*PATHS[:2], saved, copy], exclude_self=True)
        assert [match.track for match in matches] == [copy, PATHS[1]]
    a, b = np.random.default_rng(0).normal(size=(2, 999))
    (match,) = op.rank(a, [a, b], sample_rate=8_000, exclude_self=True)
    assert match.track == "<array 1>"


def test_equal_file_names_get_distinct_outputs(tmp_path):
    paths = [
        write_audio(tmp_path / f"{k}/take.wav", synthesize_music(0.3, seed=k)) for k in range(3)
    ]
    for subset in (paths[:2], paths[2:], paths[::-1]):
        invoke_cli_json("fingerprint", *subset, "--out", tmp_path / "out")
    tracks = [op.fingerprint(file).track for file in (tmp_path / "out").iterdir()]
    assert sorted(tracks) == list(map(str, paths))


def test_command_output_matches_functions(tmp_path):
    ranked = op.rank(PATHS[0], PATHS, top=3)
    assert invoke_cli("rank", PATHS[0], *PATHS, "--top", 3, "--paths").stdout.splitlines() == [
        match.track for match in ranked
    ]
    assert (
        invoke_cli_json("compare", PATHS[0], ranked[1].track)[0]["distance"] == ranked[1].distance
    )
    assert invoke_cli("matrix", *PATHS, "--out", tmp_path / "m.csv").exit_code == 0
    header, *rows = csv.reader((tmp_path / "m.csv").read_text().splitlines())
    assert header[1:] == [row[0] for row in rows] == PATHS
    np.testing.assert_allclose(np.array([row[1:] for row in rows], float), op.matrix(PATHS), 1e-6)


@pytest.mark.parametrize("options", ["-J 99", "-Q 0", "-T 100", "-J 14 -Q 48 -T 2", "--slices 0"])
def test_invalid_settings_give_one_error(options):
    result = invoke_cli("rank", *PATHS, *options.split())
    assert result.exit_code in (1, 2)
    assert result.stderr.lower().count("error: ") == 1
    assert options.split()[0].lstrip("-") in result.stderr.splitlines()[-1]


@pytest.mark.parametrize("name", ["matrix", "fingerprint"])
def test_unwritable_output_gives_one_error(tmp_path, name):
    out = shutil.copy(PATHS[0], tmp_path) + "/out"  # inside a file, where not even root can write
    result = invoke_cli(name, *PATHS, "--out", out)
    assert result.exit_code == 1
    assert result.stderr.startswith(f"error: {out}: cannot be written: ")


def test_help_does_not_import_numpy():
    arguments = [sys.executable, "-X", "importtime", "-m", "omnipulse", "--help"]
    done = subprocess.run(arguments, capture_output=True, text=True, check=True)
    assert "click" in done.stderr
    assert "numpy" not in done.stderr
