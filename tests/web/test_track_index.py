"""Filtering and sorting the track list."""

import unicodedata

import pytest

from omnipulse import Track
from omnipulse.web.track_index import TrackIndex

NAMES = [
    "Björk",
    "봄날",
    "Beyoncé",
    "İstanbul",
    "L\u2019Amour",
    "Søren Straße",
    "k10",
    "k9",
    "it's",
]


def build_index(form):
    paths = [unicodedata.normalize(form, f"/home/ann/music/{name}.flac") for name in NAMES]
    return TrackIndex(
        [Track(id, path, 1.0, None, None, None, "flac", 1) for id, path in enumerate(paths)]
    )


@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_the_filter_ignores_normal_form_accents_case_and_apostrophes(form):
    index = build_index(form)
    for query, name in [
        *zip(NAMES, NAMES, strict=True),
        ("BJORK", "Björk"),
        (unicodedata.normalize("NFD", "봄날"), "봄날"),
        ("beyonce", "Beyoncé"),
        ("istanbul", "İstanbul"),
        ("\u0131stanbul", "İstanbul"),
        ("l'amour", "L\u2019Amour"),
        ("lamour", "L\u2019Amour"),
        ("it\u00b4s", "it's"),
        ("strasse soren", "Søren Straße"),
        ("/home/ann/music/k9.flac", "k9"),
    ]:
        assert [NAMES[track.id] for track in index.select_tracks(query)] == [name]


@pytest.mark.parametrize("query", ["music", "ann", "/home/ann/music/"])
def test_the_shared_parent_directory_matches_nothing(query):
    assert build_index("NFC").select_tracks(query) == []


def test_names_sort_by_folded_text_and_numeric_value():
    names = [NAMES[track.id] for track in build_index("NFD").select_tracks("", "name")]
    assert names[:6] == ["Beyoncé", "Björk", "İstanbul", "it's", "k9", "k10"]
