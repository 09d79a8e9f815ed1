"""The Map and Find views, and the phone layout, in real Chromium."""

import json
import re
import shutil

import numpy as np
import pytest
from helpers import RATE
from helpers.audio_files import write_audio
from helpers.browser import (
    download_csv,
    download_labels,
    drop_files,
    measure_interval,
    parse_times,
    press_button,
    wait_for_playback,
)
from helpers.server import CROW_TIMES_S, EVENTS_DURATION_S, TRACK_COUNT
from playwright.sync_api import expect

import omnipulse as op

MAP_MARGIN_PX = 32
GET_OPACITY = """(canvas, [x, y]) =>
    canvas.getContext("2d").getImageData(x, y, 1, 1).data[3] / 255"""


def locate_points(page, points):
    """Return each point's pixel on the canvas, by id."""
    box = page.locator("canvas").bounding_box()
    coordinates = np.array([[point["x"], -point["y"]] for point in points])
    fractions = (coordinates - coordinates.min(axis=0)) / np.ptp(coordinates, axis=0)
    size = np.array([box["width"], box["height"]]) - 2 * MAP_MARGIN_PX
    pixels = MAP_MARGIN_PX + fractions * size
    return {point["id"]: pixel for point, pixel in zip(points, pixels.tolist(), strict=True)}


def mock_map(page, points):
    body = json.dumps({"tracks": points, "warnings": []})
    page.route("**/api/map", lambda route: route.fulfill(body=body))


def test_the_map_plays_on_hover_and_searches_on_click(page, server, library):
    page.click("#tabs >> text=Map")
    expect(page.locator("#map-summary")).to_contain_text(f"{TRACK_COUNT} sounds")
    crow_id = library.ids["misc_crow.flac"]
    x, y = locate_points(page, server.get("/api/map").json()["tracks"])[crow_id]
    page.locator("canvas").hover(position={"x": x, "y": y})
    assert wait_for_playback(page, f"/{crow_id}/audio") == 0
    expect(page.locator(".map-tooltip .title")).to_have_text("misc_crow.flac")
    page.locator("canvas").click(position={"x": x, "y": y})
    expect(page.locator("#similar h2")).to_have_text("Sounds like misc_crow.flac")
    page.reload()
    expect(page.locator("#similar li")).to_have_count(TRACK_COUNT - 1)
    page.go_back()
    expect(page.locator("#similar")).to_be_hidden()
    assert sum(row["is_medoid"] == "true" for row in download_csv(page, "#view")) >= 1


def test_the_filter_highlights_its_matches_on_the_map_and_in_its_list(page, server, library):
    points = server.get("/api/map").json()["tracks"]
    for index, point in enumerate(points):  # a diagonal, so that nothing overlaps
        point.update(x=index, y=index)
    mock_map(page, points)
    page.click("#tabs >> text=Map")
    page.fill("#filter", "crow")
    expect(page.locator("#map-summary")).to_contain_text("1 highlighted")
    page.evaluate("new Promise(requestAnimationFrame)")
    highlighted = [
        id
        for id, pixel in locate_points(page, points).items()
        if page.locator("canvas").evaluate(GET_OPACITY, pixel) > 0.5
    ]
    assert highlighted == [library.ids["misc_crow.flac"]]
    press_button(page, "List")
    page.click(".group summary")
    expect(page.locator(".group .title")).to_have_text(["misc_crow.flac"])


def test_the_keyboard_explores_a_map_of_twenty_thousand_sounds(page):
    points = [
        {"id": id, "track": f"/{id}.wav", "group": 1 + id // 1000, "is_medoid": id % 1000 == 0}
        | {"x": id % 200, "y": id // 200}
        for id in range(20_000)
    ]
    mock_map(page, points)
    page.click("#tabs >> text=Map")
    expect(page.locator("#map-summary")).to_have_text("20,000 sounds in 20 groups.")
    page.evaluate("new Promise(requestAnimationFrame)")
    x, y = np.round(locate_points(page, points)[199])
    opacities = [page.locator("canvas").evaluate(GET_OPACITY, [x + gap, y]) for gap in (0, 9)]
    assert opacities == pytest.approx([0.9, 0], abs=0.01)
    page.locator("#view .download").press("Tab")
    for key, id in [
        ("+", 0),
        ("ArrowUp", 200),
        ("PageDown", 1000),
        ("PageUp", 0),
        ("ArrowRight", 1),
    ]:
        page.keyboard.press(key)
        expect(page.locator(".map-tooltip .title")).to_have_text(f"{id}.wav")
    wait_for_playback(page, "/1/audio")
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile(r"#/map\?track=1$"))


def read_hit_starts(page):
    expect(page.locator("#hits")).to_have_attribute("aria-busy", "false")
    return [parse_times(text)[0] for text in page.locator("#hits .name").all_inner_texts()]


def test_a_dragged_example_finds_similar_moments_and_marks_refine_them(page, library):
    page.click("#tabs >> text=Find")
    expect(page.get_by_text("Choose a recording")).to_be_visible()
    drop_files(page, library.events)
    box = page.locator(".selectable").bounding_box()
    page.mouse.move(box["x"] + box["width"] * CROW_TIMES_S[0] / EVENTS_DURATION_S, box["y"] + 9)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 2.5 / EVENTS_DURATION_S, box["y"] + 9)
    page.mouse.up()
    starts = read_hit_starts(page)
    assert sorted(starts[:3]) == pytest.approx(CROW_TIMES_S, abs=0.3)
    block = page.locator(".hit-lane .block").first
    interval = measure_interval(block, page.locator(".selectable"), EVENTS_DURATION_S)
    assert interval[0] == pytest.approx(starts[0], abs=0.1)
    page.locator("#hits .play").nth(1).click()
    assert wait_for_playback(page) == pytest.approx(starts[1], abs=0.1)

    press_button(page.locator("#hits li").nth(1), "Right")
    expect(page.locator(".chip")).to_have_count(2)
    with page.expect_request(re.compile(r"/api/find.*example=.*example=.*negative=")):
        press_button(page.locator("#hits li", has_text=f"{starts[3]:04.1f} \N{EN DASH}"), "Wrong")
    refined_starts = read_hit_starts(page)
    assert starts[3] not in refined_starts
    page.route("**/api/segments*", lambda route: pytest.fail("the recording was analysed again"))
    page.reload()
    assert read_hit_starts(page) == refined_starts
    labels = download_labels(page, "#view")
    assert [label[0] for label in labels] == pytest.approx(refined_starts, abs=0.051)
    assert len(download_csv(page, "#view")) == len(labels)
    page.go_back()
    expect(page.locator(".chip")).to_have_count(2)


def test_a_catalogue_sound_or_typed_times_are_examples_too(page, library, tmp_path):
    page.click("#tabs >> text=Find")
    page.click("#tracks >> text=misc_crow.flac")
    expect(page.locator(".chip")).to_contain_text("misc_crow.flac")
    samples = op.load(library.events, rate=RATE)
    drop_files(page, write_audio(tmp_path / "events.aiff", samples))  # Chromium cannot play AIFF.
    starts = read_hit_starts(page)
    assert sorted(starts[:3]) == pytest.approx(CROW_TIMES_S, abs=0.3)
    page.locator("#hits .play").first.click()
    assert wait_for_playback(page) == pytest.approx(starts[0], abs=0.1)

    press_button(page, "Remove misc_crow.flac")
    page.fill("[name=start]", "5")
    page.fill("[name=end]", "5.4")
    page.keyboard.press("Enter")
    expect(page.locator(".chip")).to_contain_text("0:05.0")
    assert read_hit_starts(page)[0] == pytest.approx(5, abs=0.3)


def test_nothing_overflows_a_phone_in_dark_mode(page, server, library, tmp_path):
    def expect_no_overflow(selector):
        expect(page.locator(selector).first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 320

    page.set_viewport_size({"width": 320, "height": 640})
    page.emulate_media(color_scheme="dark")
    background = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert max(map(int, re.findall(r"\d+", background))) < 40
    for path, selector in [(library.clips[2], "#matches li"), (library.broadcast, "#plays li")]:
        drop_files(page, shutil.copy(path, tmp_path / ("long" * 40 + path.suffix)))
        expect_no_overflow(selector)
    page.goto(f"{server.url}/#/map?track=1")
    expect_no_overflow("canvas")
    page.goto(f"{server.url}/#/find?track=1")
    expect_no_overflow(".chip")
    drop_files(page, library.events)
    expect_no_overflow("#hits li")
