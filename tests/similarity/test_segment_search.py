"""`find_similar_segments` and the ``find`` command."""

import csv
import shutil
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import DATA
from helpers.audio_files import write_audio
from helpers.cli import invoke_cli, invoke_cli_json

import omnipulse as op
from omnipulse.normalization import normalize_rows
from omnipulse.similarity import events, segment_index
from omnipulse.similarity.frame_stream import FRAME_DTYPE
from omnipulse.similarity.segment_query import Example, Query, diffuse_distances

RATE = 16_000
SNARE, CROW = DATA / "drum_snare_hard.flac", DATA / "misc_crow.flac"
PLANTED_TIMES_S = {
    "drum_snare_hard": [0, 11.3, 30.05],
    "drum_snare_soft": [21.7],
    "misc_crow": [3.2, 16.2, 34],
    "bd_haus": [7, 19],
    "elec_beep": [9.1, 25],
    "tabla_ghe1": [27.2],
}
TOLERANCE_S = 0.13  # two frames


def load_sample(name):
    return op.load(DATA / f"{name}.flac", rate=RATE)


def generate_noise(duration_s, level=0.003, rate=RATE):
    return np.random.default_rng(0).normal(0, level, duration_s * rate).astype(np.float32)


def mix_at_times(recording, samples, times_s, rate=RATE):
    for time_s in times_s:
        recording[round(time_s * rate) :][: len(samples)] += samples
    return recording


def assert_starts_equal(matches, expected_s):
    assert sorted(match.start for match in matches) == pytest.approx(expected_s, abs=TOLERANCE_S)


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    samples = generate_noise(40)
    for name, times_s in PLANTED_TIMES_S.items():
        mix_at_times(samples, 0.5 * load_sample(name) / np.abs(load_sample(name)).max(), times_s)
    path = tmp_path_factory.mktemp("find") / "recording.wav"
    write_audio(path, samples, RATE)
    return path


@pytest.fixture(scope="module")
def segments(recording):
    return op.compute_segments(recording)


@pytest.fixture(scope="module")
def offline_db(recording, tmp_path_factory):
    """A catalogue with segments, whose audio has been deleted."""
    directory = tmp_path_factory.mktemp("offline")
    paths = [shutil.copy(path, directory) for path in (DATA / "loop_compus.flac", recording)]
    db = tmp_path_factory.mktemp("db") / "segments.db"
    with op.Catalogue(db) as catalogue:
        catalogue.add(paths, segments=True, jobs=1)
    shutil.rmtree(directory)
    return db


def test_each_event_is_one_match_with_tight_times(recording):
    matches = op.find_similar_segments(CROW, recording, top=100)
    assert_starts_equal(matches[:3], PLANTED_TIMES_S["misc_crow"])
    assert [match.distance for match in matches] == sorted(match.distance for match in matches)
    assert matches[3].distance > 1.5 * matches[2].distance
    for match in matches[:3]:
        assert 0.5 < (match.end - match.start) / (len(load_sample("misc_crow")) / RATE) < 1.2
    times_s = np.ravel(sorted((match.start, match.end) for match in matches))
    assert np.all(np.diff(times_s) > 0)
    assert 0 <= times_s[0] < times_s[-1] <= 40


def test_other_takes_are_found(segments):
    matches = op.find_similar_segments([SNARE, DATA / "sn_dolf.flac"], segments, top=4)
    assert_starts_equal(matches, [0, 11.3, 21.7, 30.05])


def test_negative_example_increases_only_the_distance_of_its_own_matches(segments):
    def get_distances(**options):
        matches = op.find_similar_segments(SNARE, segments, top=1000, **options)
        return [
            min(match.distance for match in matches if abs(match.start - time_s) < 0.2)
            for time_s in (11.3, 19)
        ]

    before, after = get_distances(), get_distances(negatives=DATA / "bd_haus.flac")
    snare_factor, kick_factor = np.divide(after, before)
    assert snare_factor == pytest.approx(1, abs=0.02)
    assert kick_factor > 1.2


def test_time_range_of_the_recording_is_an_example(segments):
    matches = op.find_similar_segments(segments.select(9, 9.5), segments, top=2)
    assert_starts_equal(matches, PLANTED_TIMES_S["elec_beep"])


@pytest.mark.parametrize("index", [1, 2])
def test_window_follows_the_length_of_the_example(index):
    names = "loop_industrial", "loop_compus", "loop_breakbeat", "guit_e_fifths"
    parts = [load_sample(name) for name in names]
    expected_s = np.cumsum([len(part) for part in parts])[index - 1 : index + 1] / RATE
    [match] = op.find_similar_segments(parts[index], np.concatenate(parts), top=1, sample_rate=RATE)
    assert expected_s[0] - 0.2 < match.start < match.end < expected_s[1] + 0.2
    assert match.end - match.start > 0.7 * len(parts[index]) / RATE


def test_example_cut_from_a_noisy_recording_finds_its_repeats():
    samples = mix_at_times(generate_noise(20, 0.03), 0.3 * load_sample("misc_crow"), [3, 9, 15.5])
    mix_at_times(samples, 0.3 * load_sample("tabla_na"), [6, 12])
    excerpt = samples[round(2.8 * RATE) : 4 * RATE]
    matches = op.find_similar_segments(excerpt, samples, top=3, sample_rate=RATE)
    assert_starts_equal(matches, [3, 9, 15.5])
    assert matches[-1].distance < 0.5


def test_diffusion_promotes_neighbours_and_keeps_copies_and_unrelated_events():
    directions = normalize_rows(np.array([[1, 0, 0], [1, 0.1, 0], [0, 1, 0], [0, 0, 1]]))
    distances = np.array([0.5, 0.8, 0.7, 0.0])
    actual = diffuse_distances(distances, directions)
    assert actual.argsort().tolist() == [3, 0, 1, 2]
    np.testing.assert_allclose(actual[2:], distances[2:])


def test_rapid_repeats_are_separate_matches():
    times_s = 2 + 0.5 * np.arange(8)
    samples = mix_at_times(generate_noise(10), load_sample("drum_snare_hard"), times_s)
    assert_starts_equal(op.find_similar_segments(SNARE, samples, top=8, sample_rate=RATE), times_s)


def test_sound_longer_than_the_example_is_one_match(monkeypatch):
    monkeypatch.setattr(events, "CHUNK_FRAMES", 100)
    times_s = np.arange(12 * RATE) / RATE
    buzz = 0.1 * np.sign(np.sin(2 * np.pi * 220 * times_s))
    samples = mix_at_times(generate_noise(50), buzz, [20])
    example = 300 * times_s[:RATE] % 1 - 0.5  # a sawtooth at another pitch
    first, second = op.find_similar_segments(example, samples, top=2, sample_rate=RATE)
    assert (first.start, first.end) == pytest.approx((20, 32), abs=0.3)
    assert second.end < 20 or second.start > 32
    assert second.distance > 1.5 * first.distance


def test_chunk_boundaries_do_not_change_the_matches(segments, monkeypatch):
    expected = op.find_similar_segments(CROW, segments, top=3)
    monkeypatch.setattr(events, "CHUNK_FRAMES", 51)  # A boundary falls inside the first crow.
    actual = op.find_similar_segments(CROW, segments, top=3)
    assert_starts_equal(actual, sorted(match.start for match in expected))


def test_ultrasonic_events_are_found():
    rate = 96_000
    times_s = np.arange(rate // 4) / rate
    low, high = (0.2 * np.sin(2 * np.pi * hz * times_s) for hz in (20_000, 40_000))
    samples = mix_at_times(generate_noise(6, 1e-4, rate), low, [1, 4], rate)
    mix_at_times(samples, high, [2.5], rate)
    assert_starts_equal(op.find_similar_segments(low, samples, top=2, sample_rate=rate), [1, 4])


def test_event_detection_uses_constant_memory():
    rng = np.random.default_rng(0)
    frames = np.empty(1024, FRAME_DTYPE)
    frames["point"], frames["level"] = rng.normal(size=frames["point"].shape), rng.random(1024)
    query = Query([Example.from_frames(frames[:40], frames[:40])])

    def measure_peak_bytes(block_count):
        tracemalloc.start()
        blocks = (frames for _ in range(block_count))
        assert sum(1 for _ in events.iter_events(blocks, 40, query.measure_distances))
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes

    assert measure_peak_bytes(60) < 1.1 * measure_peak_bytes(15)


def test_max_distance_lists_every_match_within_it(segments):
    everything = op.find_similar_segments(SNARE, segments, top=1000)
    assert op.find_similar_segments(SNARE, segments) == everything[:10]
    limit = everything[11].distance
    assert op.find_similar_segments(SNARE, segments, max_distance=limit) == everything[:12]
    assert op.find_similar_segments(SNARE, segments, max_distance=limit, top=2) == everything[:2]


def test_fingerprints_stand_in_for_audio(tmp_path):
    samples = mix_at_times(np.zeros(10 * RATE), load_sample("misc_crow"), [4.3])
    op.fingerprint(samples, sample_rate=RATE).save(tmp_path / "recording.npz")
    for cloud in ("learned", "frames"):
        example = op.fingerprint(CROW, settings=op.Settings(cloud=cloud))
        [match] = op.find_similar_segments(example, tmp_path, top=1)
        assert match.start == pytest.approx(4.3, abs=TOLERANCE_S)
        assert match.distance < 0.2


def test_unusable_fingerprints_name_the_cause(recording):
    with pytest.raises(op.AudioError, match="different settings"):
        op.find_similar_segments(op.fingerprint(CROW, settings=op.Settings(Q=12)), recording)
    with pytest.raises(op.AudioError, match="only excerpts"):
        op.find_similar_segments(CROW, op.fingerprint(recording))


def test_silent_recording_has_no_matches():
    assert op.find_similar_segments(CROW, np.zeros(RATE), sample_rate=RATE) == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"examples": []}, "examples to contain at least one"),
        ({"recordings": []}, "recordings to contain at least one"),
        ({"examples": np.zeros(RATE)}, "the example is silent"),
        ({"negatives": "missing.wav"}, "missing.wav"),
        ({"top": 0}, "top"),
        ({"max_distance": float("nan")}, "max_distance"),
    ],
)
def test_invalid_arguments_name_the_cause(arguments, message):
    with pytest.raises(op.InputError, match=message):
        op.find_similar_segments(
            **{"examples": CROW, "recordings": SNARE, **arguments}, sample_rate=RATE
        )


def test_executor_gives_the_same_matches_and_progress_is_reported(recording):
    progress_s = []
    expected = op.find_similar_segments(CROW, recording, on_progress=progress_s.append)
    assert progress_s[-1] == pytest.approx(40, abs=0.1)
    with ThreadPoolExecutor(1) as executor:
        assert op.find_similar_segments(CROW, recording, executor=executor) == expected


@pytest.mark.parametrize("candidate_count", [8, 1000])
def test_catalogue_is_searched_without_audio(offline_db, monkeypatch, candidate_count):
    monkeypatch.setattr(segment_index, "MAX_EXHAUSTIVE_CODES", 0)
    monkeypatch.setattr(segment_index, "MIN_CANDIDATE_CODES", candidate_count)
    monkeypatch.setattr(segment_index, "CANDIDATE_CODES_PER_MATCH", 1)
    hits = invoke_cli_json("find", CROW, "--db", offline_db, "--top", 3)
    assert all(hit["track"].endswith("recording.wav") for hit in hits)
    assert_starts_equal([op.SegmentMatch(**hit) for hit in hits], PLANTED_TIMES_S["misc_crow"])


def test_catalogue_without_segments_says_what_to_run(offline_db, tmp_path):
    db = tmp_path / "plain.db"
    invoke_cli("add", SNARE, "--db", db)
    command = f"omnipulse add --segments --db {db}"
    result = invoke_cli("find", SNARE, "--db", db)
    assert result.exit_code == 1
    assert command in result.stderr
    result = invoke_cli("find", SNARE, "--db", db, "--db", offline_db)
    assert result.exit_code == 0
    assert f"warning: tracks without segments are skipped (1): run `{command}`" in result.stderr
    invoke_cli(*command.split()[1:])
    assert invoke_cli_json("find", SNARE, "--db", db)[0]["track"] == str(SNARE)


def test_output_formats_agree(recording, tmp_path):
    arguments = "find", CROW, "--not", SNARE, "--in", recording, "--top", 3
    hits = invoke_cli_json(*arguments)
    assert [list(hit) for hit in hits] == [["track", "start", "end", "distance"]] * 3
    rows = csv.DictReader(invoke_cli(*arguments, "--csv").stdout.splitlines())
    assert list(rows) == [{key: str(value) for key, value in hit.items()} for hit in hits]
    labels = invoke_cli(*arguments, "--labels", "--plot", tmp_path / "hits.png").stdout.splitlines()
    assert [tuple(map(float, label.split("\t")[:2])) for label in labels] == [
        (hit["start"], hit["end"]) for hit in hits
    ]
    assert (tmp_path / "hits.png").read_bytes().startswith(b"\x89PNG")


def test_bad_recording_does_not_stop_the_search(tmp_path):
    (tmp_path / "bad.wav").write_text("not audio")
    result = invoke_cli("find", CROW, "--in", tmp_path, "--in", CROW, "--top", 1)
    assert result.exit_code == 1
    assert "bad.wav" in result.stderr
    assert "misc_crow.flac" in result.stdout


@pytest.mark.parametrize(
    "options", [("--in", DATA, "--labels"), ("--in", CROW, "--db", "any.db"), ("--labels",)]
)
def test_conflicting_options_are_usage_errors(options):
    assert invoke_cli("find", CROW, *options).exit_code == 2
