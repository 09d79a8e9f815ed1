"""The page in real Chromium, while its catalogue changes or its server restarts."""

import re
import shutil
import unicodedata

import pytest
import soundfile
from helpers import RATE
from helpers.audio_files import write_audio
from helpers.browser import download_csv, drop_files, expect_notice, press_button, wait_for_playback
from helpers.server import run_server
from playwright.sync_api import expect

import omnipulse as op

LONG_NAME = "A rather long name of a field recording, take 2, with wind and distant traffic.wav"


@pytest.fixture(scope="module")
def changing_server(tmp_path_factory):
    db = tmp_path_factory.mktemp("changing") / "changing.db"
    with op.Catalogue(db, create=True) as catalogue, run_server(db) as server:
        server.catalogue = catalogue
        yield server


@pytest.fixture
def catalogue(changing_server, tmp_path):
    """The served catalogue, which is empty again after the tracks in `tmp_path` are removed."""
    yield changing_server.catalogue
    changing_server.catalogue.remove(tmp_path, on_error=lambda error: None)


@pytest.fixture
def page(blank_page, changing_server):
    blank_page.goto(changing_server.url)
    expect(blank_page.locator("#track-count")).to_contain_text("The catalogue is empty")
    return blank_page


def test_every_view_explains_an_empty_catalogue(page, library):
    drop_files(page, library.unknown)
    expect_notice(page, "empty", "no other tracks")
    page.click("#tabs >> text=Map")
    expect_notice(page, "empty", "it has no map")
    page.click("#tabs >> text=Duplicates")
    expect_notice(page, "found", "no duplicates")


def test_lists_and_the_timeline_follow_the_catalogue(page, catalogue, library, tmp_path):
    def expect_titles(*titles):
        for selector in ("#tracks .title", "#plays .title", ".block"):
            expect(page.locator(selector)).to_have_text(list(titles))

    first = write_audio(tmp_path / "a.flac", library.signals[0])
    second = write_audio(tmp_path / "b.flac", library.signals[1])
    catalogue.add(tmp_path, jobs=1)
    expect(page.locator("#track-count")).to_have_text("2 tracks")
    drop_files(page, library.broadcast)
    expect_notice(page, "found", "2 plays")
    expect_titles("a.flac", "b.flac")

    write_audio(first, library.signals[0], tags={"title": "A new title"})
    second.rename(tmp_path / "moved.flac")
    for selector in ("#tracks", "#plays"):
        expect(page.locator(selector)).to_contain_text("File missing")
    catalogue.add(tmp_path, jobs=1)
    expect_titles("A new title", "moved.flac")

    catalogue.add(write_audio(tmp_path / "z.flac", library.signals[2][:RATE]), jobs=1)
    catalogue.remove(first)
    expect(page.locator("#tracks .title")).to_have_text(["moved.flac", "z.flac"])
    expect(page.locator("#plays li").first).to_contain_text("Removed from the catalogue")
    expect(page.get_by_text("The catalogue has changed since this scan")).to_be_visible()

    (tmp_path / "z.flac").write_text("no longer audio")
    page.locator("#tracks .play").last.click()
    expect(page.locator("#player-title")).to_contain_text(re.compile("Cannot play.*z.flac: "))


def test_a_long_list_scrolls_sorts_and_filters(page, catalogue, library, tmp_path):
    names = [f"take {index}.wav" for index in range(297)]
    names += [
        LONG_NAME,
        *(unicodedata.normalize("NFD", f"{name}.wav") for name in ("Björk", "봄날")),
    ]
    for index, name in enumerate(names):
        soundfile.write(tmp_path / name, library.signals[0][index : 2 * index + 500], RATE)
    catalogue.add(tmp_path, jobs=1)
    expect(page.locator("#track-count")).to_have_text("300 tracks")
    titles = page.locator("#tracks .title")
    expect(titles.first).to_have_text(LONG_NAME)
    assert titles.first.evaluate("element => element.scrollWidth <= element.clientWidth")
    page.locator("#tracks").evaluate("element => element.scrollTo(0, element.scrollHeight)")
    expect(titles.nth(-2)).to_have_text("take 296.wav")
    assert titles.count() <= 150

    page.select_option("#sort", "duration")
    expect(titles.first).to_have_text("take 0.wav")
    press_button(page, "Descending order")
    page.reload()
    expect(titles.first).to_have_text(names[-1])
    assert len(download_csv(page, "#catalogue")) == 300
    for query, name in [("Björk", names[-2]), ("봄날", names[-1])]:
        page.fill("#filter", query)
        expect(titles).to_have_text([name])
    page.fill("#filter", tmp_path.name)
    expect(page.locator("#track-count")).to_contain_text("No track matches")


def test_duplicates_name_the_file_to_keep_and_switch_at_the_same_position(
    page, catalogue, library, tmp_path
):
    shutil.copy(write_audio(tmp_path / "master.flac", library.signals[0]), tmp_path / "copy.flac")
    write_audio(tmp_path / "excerpt.flac", library.signals[0][10 * RATE : 25 * RATE])
    ids = {track.track: track.id for track in catalogue.add(tmp_path, jobs=1)}
    page.click("#tabs >> text=Duplicates")
    expect(page.locator(".badge")).to_have_text(["Keep", "Same: safe to delete", "Excerpt"])
    expect(page.locator(".remark").first).not_to_be_empty()
    keep, copy, excerpt = download_csv(page, "#view")
    assert [row["deletable"] for row in (keep, copy, excerpt)] == ["false", "true", "false"]

    press_button(page, "Switch file")
    wait_for_playback(page, f"/{ids[keep['track']]}/")
    page.fill("#player-position", "14")
    page.click("#player-toggle")
    position = page.locator("audio").evaluate("audio => audio.currentTime")
    page.locator(".duplicates .play").last.click()
    start = wait_for_playback(page, f"/{ids[excerpt['track']]}/")
    assert start == pytest.approx(position - 10, abs=0.1)
    page.click("#player-toggle")
    position = page.locator("audio").evaluate("audio => audio.currentTime")
    press_button(page, "Switch file")
    assert wait_for_playback(page, f"/{ids[keep['track']]}/") == pytest.approx(
        position + 10, abs=0.1
    )

    shutil.move(keep["track"], tmp_path / "moved")
    expect(page.locator("#view h2")).to_contain_text("0 files safe to delete")


def test_a_restart_leaves_a_partial_scan_and_a_lost_token_leaves_no_rows(
    blank_page, library, tmp_path
):
    page, db = blank_page, tmp_path / "music.db"
    shutil.copy(library.db, db)
    with run_server(db, "--token", "open-sesame") as server:
        port = server.base_url.port
        assert page.goto(server.url).status == 401
        expect(page.locator("h1")).to_have_text("OmniPulse needs its token")
        page.goto(f"{server.url}/?token=wrong")
        expect(page.locator("h1")).to_have_text("That token is not valid")
        page.fill("[name=token]", "open-sesame")
        press_button(page, "Open")
        expect(page.locator("#tracks li")).not_to_have_count(0)
        assert "token" not in page.url
        drop_files(page, library.long_broadcast)
        expect(page.locator("#plays li")).to_have_count(1)
    expect_notice(page, "partial", re.compile(r"long.flac reached [\d:.]+ of .* was lost"))
    expect(page.locator("#connection")).to_contain_text("The server does not respond")
    drop_files(page, library.clips[0])
    expect_notice(page, "error", "The server does not respond")

    with run_server(db, "--token", "open-sesame", "--port", port):
        expect_notice(page, "found", "Harbour Lights")
        expect(page.locator("#connection")).to_be_empty()
        page.go_back()
        expect_notice(page, "partial", "long.flac")
        expect(page.locator("#plays li")).to_have_count(1)

        page.context.clear_cookies()
        expect(page.locator("h1")).to_have_text("OmniPulse needs its token")
        expect(page.locator("li")).to_have_count(0)
