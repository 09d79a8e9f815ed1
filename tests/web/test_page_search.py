"""The Search view, in real Chromium."""

import re
import shutil

import numpy as np
import pytest
from helpers import DATA, RATE
from helpers.audio_files import write_audio
from helpers.browser import (
    download_csv,
    download_labels,
    drop_files,
    expect_notice,
    measure_interval,
    parse_times,
    press_button,
    wait_for_playback,
)
from helpers.server import MARKUP, TRACK_COUNT
from playwright.sync_api import expect

import omnipulse as op


def test_a_clip_is_matched_and_played_from_its_offset(page, library):
    for seed, title in enumerate(["Harbour Lights", "meadow.wma"]):
        page.set_input_files("#file", library.clips[seed])
        expect_notice(page, "found", title)
        button = page.locator("#matches .play")
        button.click()
        assert wait_for_playback(page, ["/audio", "/wav"][seed]) == pytest.approx(12, abs=0.2)
        expect(button).to_have_attribute("aria-pressed", "true")
        button.click()
        expect(page.locator("audio")).to_have_js_property("paused", True)
    assert download_labels(page, "#clip") == [
        (pytest.approx(0, abs=0.5), pytest.approx(6, abs=0.5), "meadow.wma")
    ]


def test_back_forward_and_reload_restore_each_view(page, library):
    def expect_match():
        expect(page.locator("#matches .title")).to_have_text("Harbour Lights")
        expect(page.get_by_alt_text("Scalogram of the clip")).to_be_visible()
        expect(page.locator("#similar h2")).to_have_text("Sounds like clip-0.wav")
        expect(page.locator("#similar li")).to_have_count(TRACK_COUNT)

    def expect_similar():
        expect(page.locator("#similar h2")).to_have_text("Sounds like Harbour Lights")
        expect(page.locator("#similar li")).to_have_count(TRACK_COUNT - 1)

    drop_files(page, library.clips[0])
    expect_match()
    page.locator("#similar a", has_text="Harbour Lights").click()
    expect_similar()
    page.reload()
    expect_similar()
    assert len(download_csv(page, "#similar")) == TRACK_COUNT - 1
    page.go_back()
    expect_match()
    page.go_forward()
    expect_similar()
    page.click("text=Search")
    expect(page.locator("#recent .title")).to_have_text(["clip-0.wav"])
    press_button(page, "Clear")
    expect(page.locator("#recent")).to_be_hidden()
    page.evaluate("history.go(-2)")
    expect_notice(page, "error", "not stored in this browser")


def test_times_are_rounded_to_tenths_and_fit_the_scalograms(page, tmp_path):
    guitar = op.load(DATA / "guit_e_fifths.flac", rate=RATE)
    drop_files(page, write_audio(tmp_path / "clip.wav", guitar[RATE : 4 * RATE]))
    expect(page.locator("#matches .figure")).to_contain_text("at 0:01.0")
    expect(page.locator("#tracks li", has_text="guit_e_fifths")).to_contain_text("0:06.0")

    padded = np.pad(op.load(DATA / "loop_compus.flac", rate=RATE), (4 * RATE, 2 * RATE))
    drop_files(page, write_audio(tmp_path / "p.wav", padded))
    expect(page.locator(".edge-labels span")).to_have_text(["0:00.0", "0:06.5"])
    images = page.locator(".track-figure img"), page.get_by_alt_text("Scalogram of the clip")
    assert measure_interval(*images, 12.5) == pytest.approx([4, 10.5], abs=0.1)


def test_every_track_of_a_clip_is_listed(page, library, tmp_path):
    parts = [signal[10 * RATE : 16 * RATE] for signal in library.signals[:2]]
    drop_files(page, write_audio(tmp_path / "two.wav", np.concatenate(parts)))
    expect_notice(page, "found", "comes from “Harbour Lights” and “meadow.wma”")
    expect(page.locator(".track-figure img")).to_have_count(2)
    times = parse_times(page.locator("#matches .figure").last.inner_text())
    assert times == pytest.approx([10, 6, 12], abs=1)


def test_each_file_of_a_drop_gets_its_own_result(page, library, tmp_path):
    directory = tmp_path / "clips"
    write_audio(directory / ".38 Special" / "silence.wav", np.zeros(3 * RATE))
    write_audio(directory / "=short.wav", library.signals[0][: RATE // 4])
    shutil.copy(DATA / "drum_snare_soft.flac", directory / "snare.flac")
    (directory / "text.wav").write_text("not audio")
    (directory / ".DS_Store").write_text("not audio")
    drop_files(page, library.clips[0], library.unknown, directory, library.broadcast)
    expected = [
        "comes from “Harbour Lights”",
        "unknown.wav is not in the catalogue",
        "silence.wav is silent",
        "=short.wav is too short",
        "comes from “drum_snare_soft.flac”",
        "text.wav: not audio",
        "2 plays in broadcast.flac",
    ]
    expect(page.locator("#batch .summary")).to_contain_text(expected)
    page.reload()
    expect(page.locator("#batch li")).to_have_count(len(expected))
    rows = download_csv(page, "#view")
    assert [bool(row["track"]) for row in rows] == [1, 0, 0, 0, 1, 0, 1, 1]
    assert rows[3]["query"] == "'=short.wav"
    page.locator("#batch a").first.click()
    expect(page.locator("#matches .title")).to_have_text("Harbour Lights")

    (tmp_path / "empty").mkdir()
    drop_files(page, tmp_path / "empty")
    expect_notice(page, "error", "The directory contains no files")


def test_a_double_click_is_one_search_and_shows_no_old_rows(page, server, library):
    page.goto(f"{server.url}/#/similar/{library.ids['meadow.wma']}")
    link = page.locator("#similar a").first
    title = link.locator(".title").inner_text()
    link.click()
    expect(page.locator("#similar h2")).to_have_text(f"Sounds like {title}")
    url = page.url
    link.dispatch_event("click", {"detail": 2})  # the second click, on the new list
    assert page.url == url

    page.route("**/rank*", lambda route: None)
    link.click()
    expect_notice(page, "busy", "Searching")
    expect(page.locator("#similar li")).to_have_count(0)


def test_the_microphone_shows_its_level_and_records_until_the_track_is_known(page):
    page.context.grant_permissions(["microphone"])
    page.dblclick("#record")
    expect(page.locator(".level")).to_contain_text(re.compile(r"-\d+ dB"))
    expect(page.locator("#record")).to_have_text("Stop recording")
    expect_notice(page, "found", "Your recording comes from “Harbour Lights”")
    expect(page.locator("#record")).to_have_text("Record")


def test_a_denied_microphone_says_how_to_allow_it(page):
    page.context.grant_permissions([])
    page.click("#record")
    expect_notice(page, "error", "set Microphone to Allow")


def test_a_missing_file_is_still_matched_and_is_marked(page, library):
    drop_files(page, library.clips[3])
    for selector in ("#matches", "#similar", "#tracks"):
        row = page.locator(f"{selector} .row", has_text="missing.flac")
        expect(row).to_contain_text("File missing")
        expect(row.locator(".play")).to_be_disabled()


def test_markup_in_names_and_tags_stays_text(page, library, tmp_path):
    drop_files(page, shutil.copy(library.clips[2], tmp_path / f"{MARKUP}.wav"))
    expect_notice(page, "found", f"{MARKUP}.wav comes from “{MARKUP}.flac”")
    page.locator("#matches .play").click()
    for selector in ("#matches", "#similar", "#tracks", "#player-title"):
        expect(page.locator(selector)).to_contain_text("<b>bold</b>")
    assert page.locator("img[src=x], b").count() == 0


def test_the_keyboard_alone_searches_and_plays(page, library):
    def tab_to(selector):
        for _ in range(60):
            page.keyboard.press("Tab")
            if page.locator(f"{selector}:focus").count():
                return
        pytest.fail(f"Tab never reached {selector}")

    with page.expect_file_chooser() as chooser:
        tab_to(".primary")
        page.keyboard.press("Enter")
    chooser.value.set_files(library.clips[0])
    expect(page.locator("#similar li")).to_have_count(TRACK_COUNT)
    tab_to("#matches .play")
    page.keyboard.press("Space")
    assert wait_for_playback(page) == pytest.approx(12, abs=0.2)
    tab_to("#filter")
    page.keyboard.type("MEAD")
    expect(page.locator("#tracks .title")).to_have_text(["meadow.wma"])
    tab_to("#tracks .name")
    page.keyboard.press("Enter")
    expect(page.locator("#similar h2")).to_have_text("Sounds like meadow.wma")
    expect(page.locator("#view")).to_be_focused()


def test_play_buttons_follow_the_player_through_a_filter_and_a_pause(page):
    button = page.locator("#tracks li", has_text="Harbour").locator(".play")
    button.click()
    wait_for_playback(page)
    page.fill("#filter", "harbour")
    expect(page.locator("#tracks li")).to_have_count(1)
    expect(button).to_have_attribute("aria-pressed", "true")
    page.click("#player-toggle")
    page.fill("#player-position", "20")
    expect(button).to_have_attribute("aria-pressed", "false")
    expect(button).to_have_accessible_name(re.compile("from 0:20.0"))
    expect(page.locator("#player-time")).to_have_text("0:20.0 / 0:30.0")
    button.click()
    expect(page.locator("#player-time")).to_contain_text("0:21")


def test_a_long_recording_fills_a_timeline_that_a_reload_restores(page, library):
    drop_files(page, library.broadcast)
    expect_notice(page, "found", "2 plays in broadcast.flac")
    page.route("**/api/scan*", lambda route: pytest.fail("the scan ran again"))
    page.reload()
    expect(page.locator("#plays .title")).to_have_text(["Harbour Lights", "meadow.wma"])
    expected = [pytest.approx(interval, abs=2) for interval in ([0, 20], [45, 65])]
    blocks, lane = page.locator(".block"), page.locator(".scan-lane")
    assert [measure_interval(block, lane, 65) for block in blocks.all()] == expected
    assert [list(label[:2]) for label in download_labels(page, "#view")] == expected
    blocks.first.click()
    assert wait_for_playback(page) == pytest.approx(5, abs=2)


def test_a_second_scan_waits_and_a_stopped_one_keeps_its_plays(page, library):
    drop_files(page, library.long_broadcast)
    expect(page.locator("#plays .title")).to_have_text(["Harbour Lights"])
    drop_files(page, library.broadcast)
    expect_notice(page, "busy", "waiting for another scan")
    page.go_back()
    press_button(page, "Stop")
    expect_notice(page, "partial", re.compile(r"long.flac reached [\d:.]+ of 5:00:00.0"))
    expect(page.locator("#plays .title")).to_have_text(["Harbour Lights"])
    page.go_forward()
    expect_notice(page, "found", "2 plays")
