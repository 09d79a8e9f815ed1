"""One library and one server for all the web tests, and one browser for each module."""

import re
import shutil

import pytest
from helpers import RATE
from helpers.audio_files import write_audio
from helpers.server import TRACK_COUNT, build_library, run_server
from playwright.sync_api import expect, sync_playwright

TIMEOUT_MS = 60_000


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    return build_library(tmp_path_factory.mktemp("library"))


@pytest.fixture(scope="session")
def upload_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("uploads")


@pytest.fixture(scope="session")
def server(library, upload_directory):
    content = library.db.read_bytes()
    environment = {"TMPDIR": str(upload_directory)}
    with run_server(library.db, "--allow-host", "music.test", env=environment) as client:
        yield client
    assert library.db.read_bytes() == content


@pytest.fixture(scope="module")
def browser(library):
    if not (executable := shutil.which("chromium")):
        pytest.skip("the browser tests require chromium on PATH")
    sound = write_audio(library.db.with_name("microphone.wav"), library.signals[0][8 * RATE :])
    flags = ["--use-fake-device-for-media-stream", f"--use-file-for-fake-audio-capture={sound}"]
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=executable, args=flags)
        yield browser
        browser.close()


@pytest.fixture
def blank_page(browser):
    """A new tab with empty storage. No script may fail, and no request may go to another host."""
    with browser.new_context(reduced_motion="reduce") as context:
        page, errors, urls = context.new_page(), [], []
        page.set_default_timeout(TIMEOUT_MS)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda line: "Security Policy" in line.text and errors.append(line.text))
        page.on("request", lambda request: urls.append(request.url))
        yield page
    assert errors == []
    assert all(re.match(r"data:|(blob:)?http://127\.0\.0\.1:", url) for url in urls)


@pytest.fixture
def page(blank_page, server):
    """The start page of the shared server."""
    blank_page.goto(server.url)
    expect(blank_page.locator("#tracks li")).to_have_count(TRACK_COUNT)
    return blank_page
