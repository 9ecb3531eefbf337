"""Times the review page in Chromium, on a flight that has a map. usage: viewing.py FLIGHT OUTPUT [learn]

Each view counts until all of its tiles have loaded. The first start's smaller copy is made before the clock runs.
"""

import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import psutil
from playwright.sync_api import sync_playwright

from yardsticks import BIN

QUIET = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-quic", "--no-proxy-server"]
LOADED = "document.querySelector('.leaflet-tile-loaded')"
LOADED += " && !document.querySelector('.leaflet-tile:not(.leaflet-tile-loaded)')"


def seconds_of(action, page):
    """Until the last tile that an action asks for has come."""
    ends, started = [], time.perf_counter()
    page.on("requestfinished", note := lambda _: ends.append(time.perf_counter()))
    action()
    page.wait_for_timeout(500)
    page.wait_for_function(LOADED)
    page.remove_listener("requestfinished", note)
    return max(ends, default=started) - started


def drag(page, way):
    page.mouse.move(600, 500)
    page.mouse.down()
    page.mouse.move(600 + 400 * way, 500 + 200 * way, steps=3)
    page.wait_for_timeout(100)  # Else the map would glide on.
    page.mouse.up()


def learn(page, maps):
    before, started = set(maps.glob("*/weed_map/*/weed_map")), time.perf_counter()
    page.get_by_role("button", name="Learn").click()
    while set(maps.glob("*/weed_map/*/weed_map")) == before:
        page.wait_for_timeout(100)
    with page.expect_request_finished(lambda request: request.resource_type == "image"):
        pass
    page.wait_for_function(LOADED)
    return time.perf_counter() - started


flight, output, *more = sys.argv[1:]
command = [BIN / "weedsight", "review", flight, f"--output={output}", "--no-browser"]
with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as server, sync_playwright() as driver:
    try:
        address = next(word for line in server.stdout for word in line.split() if word.startswith("http"))
        page = driver.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET).new_page()
        page.set_viewport_size({"width": 1500, "height": 1000})
        print(f"First view: {seconds_of(lambda: page.goto(address), page):.1f} s")
        zoom = page.locator(".leaflet-control-zoom-in").click
        actions = [action for way in (1, -1, -1, 1) for action in (zoom, partial(drag, page, way))]
        moves = [seconds_of(action, page) for action in actions]
        print(f"Zooms and pans: {' '.join(f'{one:.2f}' for one in moves)} s")
        print(f"Memory: {sum(one.memory_info().rss for one in (server, *server.children(True))) / 1e9:.1f} GB")
        if more:
            page.get_by_role("radio", name="Weed").click()
            page.mouse.click(500, 450)
            page.wait_for_timeout(15_000)  # The libraries load while people mark some more plants.
            print(f"Learn: {learn(page, Path(output, '07_model_output/map')):.0f} s")
    finally:
        for process in (*server.children(True), server):
            process.kill()
