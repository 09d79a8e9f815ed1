"""`embed_sounds`, the ``embed`` command, and conversion of results to pandas."""

import io
import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import DATA
from helpers.cli import invoke_cli, invoke_cli_json
from scipy.spatial.distance import pdist, squareform

import omnipulse as op


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """Return a directory with two subdirectories of two sounds each, and its catalogue."""
    directory = tmp_path_factory.mktemp("library")
    for name in ("bd_haus", "bd_tek", "elec_beep", "elec_ping"):
        (subdirectory := directory / name.split("_")[0]).mkdir(exist_ok=True)
        shutil.copy(DATA / f"{name}.flac", subdirectory)
    with op.Catalogue(db := directory / "sounds.db") as catalogue:
        catalogue.add(directory)
    return directory, db


def test_distances_equal_matrix_and_rows_fit_in_4_kb(library):
    result, expected = op.embed_sounds(library[0]), op.matrix(library[0])
    assert result.tracks == expected.tracks
    assert result.embeddings[0].nbytes <= 4096
    np.testing.assert_allclose(squareform(pdist(np.asarray(result))), expected, rtol=1e-5)


def test_mixed_inputs_keep_their_order_and_failures_are_skipped():
    path, errors = str(DATA / "bd_haus.flac"), []
    samples = op.load(DATA / "bd_tek.flac", rate=16_000)
    sounds = [samples, "missing.wav", op.fingerprint(path), samples, path]
    result = op.embed_sounds(sounds, sample_rate=16_000, on_error=errors.append)
    assert result.tracks == ["<array 0>", path, "<array 3>", path]
    assert (result.indices.tolist(), len(errors)) == ([0, 2, 3, 4], 1)
    np.testing.assert_array_equal(result.embeddings[:2], result.embeddings[2:])
    assert op.embed_sounds([]).embeddings.shape == (0, result.embeddings.shape[1])


def test_incompatible_settings_are_rejected():
    mixed = [op.fingerprint(DATA / "bd_haus.flac", settings=op.Settings(seed=s)) for s in (1, 2)]
    with pytest.raises(op.AudioError, match="seed=2 instead of 1"):
        op.embed_sounds(mixed)
    with pytest.raises(op.InputError, match="quantiles=None"):
        op.embed_sounds(DATA, settings=op.Settings(quantiles=None))


def test_command_writes_equal_vectors_from_files_and_from_catalogue(library, tmp_path):
    (directory, db), output_path = library, tmp_path / "vectors.npz"
    expected = op.embed_sounds(directory)
    for source in ([directory], ["--db", db]):
        assert invoke_cli("embed", *source, "--out", output_path).exit_code == 0
        with np.load(output_path, allow_pickle=False) as stored:
            assert stored["tracks"].tolist() == expected.tracks
            np.testing.assert_allclose(stored["embeddings"], expected.embeddings, atol=1e-6)
    records = invoke_cli_json("embed", directory / "elec", "--db", db)
    assert [record["track"] for record in records] == expected.tracks[2:]
    table = pd.read_csv(io.StringIO(invoke_cli("embed", directory, "--csv").stdout))
    pd.testing.assert_frame_equal(table, pd.DataFrame(expected))


def test_output_in_the_input_directory_is_not_read_as_a_sound(tmp_path):
    shutil.copy(DATA / "bd_haus.flac", tmp_path)
    for _ in range(2):
        assert invoke_cli("embed", tmp_path, "--out", tmp_path / "vectors.npz").exit_code == 0


def test_command_refuses_to_replace_another_kind_of_file(library, tmp_path):
    op.fingerprint(DATA / "bd_haus.flac").save(output_path := tmp_path / "kick.npz")
    result = invoke_cli("embed", library[0], "--out", output_path)
    assert (result.exit_code, "not overwritten" in result.stderr) == (1, True)
    assert op.compare(output_path, DATA / "bd_haus.flac") == 0


def test_rank_filters_catalogue_by_directory_and_excludes_query(library):
    directory, db = library
    query = directory / "bd/bd_haus.flac"
    for arguments in ([directory / "elec"], [directory / "bd", "--exclude-self", "--end", 0.1]):
        (expected,) = invoke_cli_json("rank", query, *arguments)
        (actual,) = invoke_cli_json("rank", query, *arguments, "--db", db)
        actual, expected = (pd.DataFrame(result["matches"]) for result in (actual, expected))
        assert str(query) not in actual["track"].tolist()
        pd.testing.assert_frame_equal(actual[["track", "distance"]], expected)


def test_results_convert_to_data_frames(library):
    directory, db = library
    matrix = op.matrix(directory)
    pd.testing.assert_frame_equal(
        pd.DataFrame(matrix), pd.DataFrame(matrix.distances.tolist(), columns=matrix.tracks)
    )
    assert pd.DataFrame(op.rank(matrix.tracks[0], directory))["distance"].is_monotonic_increasing
    with op.Catalogue(db) as catalogue:
        assert pd.DataFrame(catalogue.tracks())["track"].tolist() == matrix.tracks
        assert pd.DataFrame(op.embed_sounds(catalogue))["track"].tolist() == matrix.tracks
