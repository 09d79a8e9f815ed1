"""Actions and checks on the page, for the tests that run in Chromium."""

import csv
import io
import re

from playwright.sync_api import expect


def drop_files(page, *paths):
    """Drop files or directories as the operating system does."""
    session = page.context.new_cdp_session(page)
    data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
    for event_type in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": event_type, "x": 99, "y": 9, "data": data})


def expect_notice(page, state, text):
    """Wait for a status message in the view."""
    expect(page.locator(f"#view .notice[data-state={state}]", has_text=text)).to_be_visible()


def press_button(scope, name):
    """Click the button whose accessible name is `name`."""
    scope.get_by_role("button", name=name, exact=True).click()


def wait_for_playback(page, url_pattern=""):
    """Wait until the player has played audio from a matching URL. Return where it started."""
    script = """(pattern) => {
        const { played, src } = document.querySelector("audio");
        return played.length && new RegExp(pattern).test(src) && [played.start(played.length - 1)];
    }"""
    return page.wait_for_function(script, arg=url_pattern, polling=20).json_value()[0]


def download_text(page, selector, label):
    """Press the download button `label` inside `selector`, and return the file's text."""
    with page.expect_download() as download:
        press_button(page.locator(selector), label)
    return download.value.path().read_text()


def download_csv(page, selector):
    """Download a list as CSV, and return its rows."""
    return list(csv.DictReader(io.StringIO(download_text(page, selector, "CSV"))))


def download_labels(page, selector):
    """Download a list as Audacity labels, and return (start, end, text) for each."""
    lines = download_text(page, selector, "Audacity labels").splitlines()
    return [(float(start), float(end), text) for start, end, text in (x.split("\t") for x in lines)]


def parse_times(text):
    """Return the seconds of each time such as 1:05.0 in `text`."""
    return [60 * int(m) + float(s) for m, s in re.findall(r"(\d+):(\d\d\.\d)\b", text)]


def measure_interval(element, lane, duration_s):
    """Return the seconds at the edges of `element`, if `lane` spans `duration_s`."""
    box, lane_box = element.bounding_box(), lane.bounding_box()
    edges = box["x"], box["x"] + box["width"]
    return [duration_s * (x - lane_box["x"]) / lane_box["width"] for x in edges]
