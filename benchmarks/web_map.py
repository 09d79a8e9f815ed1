"""Measure the page's Map view on a large catalogue, in headless Chromium.

    python -m benchmarks.web_map DIRECTORY [--catalogue-size 20000]

The catalogue is that of `benchmarks.group`. The figures are the time to open the map, before and
after it is cached, and the browser's main-thread CPU time per frame while the pointer hovers and
pans. A 60 Hz display allows 16.7 ms per frame.
"""

import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from playwright.sync_api import Page, sync_playwright

from benchmarks.group import write_catalogue
from benchmarks.labelled_sets import create_parser, load_labelled_set
from benchmarks.measurement import start_server

N_FRAMES = 120
MAX_FRAME_MS = 1000 / 60


def measure_frame_ms(page: Page, move_pointer: Callable[[int], object]) -> float:
    """Return the main thread's mean CPU time for one pointer movement and the following frame."""
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable", {"timeDomain": "threadTicks"})

    def read_cpu_s() -> float:
        metrics = session.send("Performance.getMetrics")["metrics"]
        return next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration")

    start_s = read_cpu_s()
    for index in range(N_FRAMES):
        move_pointer(index)
        page.evaluate("new Promise(requestAnimationFrame)")
    return 1000 * (read_cpu_s() - start_s) / N_FRAMES


def measure_opening_s(page: Page, url: str) -> float:
    """Return the wall time until the map is shown."""
    page.goto("about:blank")
    start = time.monotonic()
    page.goto(url)
    page.wait_for_selector("canvas", timeout=0)
    return time.monotonic() - start


def measure_map(db: Path) -> dict[str, float]:
    """Print the opening times, and return the milliseconds per frame of each gesture."""
    with start_server(db, 2) as (_, port), sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        first_s, cached_s = (
            measure_opening_s(page, f"http://127.0.0.1:{port}/#/map") for _ in range(2)
        )
        print(page.inner_text("#map-summary"))
        print(f"opening     {first_s:.1f} s, then {cached_s:.1f} s from the cache")

        def move_pointer(index: int) -> None:
            page.mouse.move(400 + 3 * (index % 40), 400 + index % 40)

        page.uncheck("text=Play on hover")
        frame_ms = {"hover": measure_frame_ms(page, move_pointer)}
        for name, n_zoom_steps in (("pan", 0), ("pan at 4x", 3)):
            for _ in range(n_zoom_steps):
                page.get_by_label("Zoom in", exact=True).click()
            move_pointer(0)
            page.mouse.down()
            frame_ms[name] = measure_frame_ms(page, move_pointer)
            page.mouse.up()
    return frame_ms


def main() -> None:
    """Print the figures, and exit with 1 if a frame takes too long."""
    parser = create_parser(__doc__)
    parser.add_argument("--catalogue-size", type=int, default=20_000)
    args = parser.parse_args()
    dataset, rng = load_labelled_set(args.directory, args.cache), np.random.default_rng(args.seed)
    with tempfile.TemporaryDirectory() as directory:
        db = Path(directory, "large.db")
        write_catalogue(db, dataset, args.catalogue_size, rng)
        frame_ms = measure_map(db)
    for name, milliseconds in frame_ms.items():
        print(f"{name:<12}{milliseconds:.1f} ms of CPU per frame")
    sys.exit(max(frame_ms.values()) > MAX_FRAME_MS)


if __name__ == "__main__":
    main()
