"""`weedsight review` as a real server, in Chromium, on a painted field."""

import html
import http.client
import io
import json
import math
import re
import shutil
import subprocess
import zipfile
from contextlib import contextmanager
from urllib.parse import urlsplit

import geopandas as gpd
import numpy as np
import pyproj
import pytest
import shapely
from PIL import Image
from playwright.sync_api import expect

from servers import BIN, Guard, running
from sown import GRID, sow, straight
from support import UTM, run, write_raster
from weedsight.app import places
from weedsight.app.review.field import open_for_review
from weedsight.data.imagery.frames import Frame

NAME = "<img src=x onerror=alert(1)> north.tif"
SHORT = {"scout": {"tiles": 8, "training": {"steps": 150}}}
TO_DEGREES = pyproj.Transformer.from_crs(UTM, 4326, always_xy=True)


def degrees(x, y):
    return TO_DEGREES.transform(*GRID * (x + 0.5, y + 0.5))


def tile_at(x, y, zoom):
    """The web map's tile with a pixel of the field, and that pixel's column and row in it."""
    longitude, latitude = degrees(x, y)
    across, down = (longitude + 180) / 360, (1 - math.asinh(math.tan(math.radians(latitude))) / math.pi) / 2
    (column, left), (row, top) = (divmod(int(one * 2**zoom * 256), 256) for one in (across, down))
    return Frame.of_tile(zoom, column, row), left, top


def zones_of(result):
    return gpd.read_file(next(result.path("Prescription").rglob("*.geojson"))).query("RATE > 0").union_all()


@pytest.fixture(scope="module")
def fallow(tmp_path_factory):
    root, field = tmp_path_factory.mktemp("fallow"), sow([], weeds=30)
    run("scout", root / "out", source=field.write(root / "field.tif"), crop="none").path("Weed map")
    return field, root / "field.tif", root / "out"


@pytest.mark.parametrize("zoom", [20, 22, 24, 26])
def test_a_tile_shows_the_flight_where_it_lies_at_any_zoom_and_depth(zoom, tmp_path):
    pixels = np.full((1500, 2100, 3), 9000, np.uint16)
    pixels[900:940, 1300:1340, 1] = pixels[:100] = 30_000
    field = open_for_review(str(write_raster(tmp_path / "deep.tif", pixels, transform=GRID)), str(tmp_path / "out"))
    for x, y, is_green in ((1320, 920, True), (1275, 920, False), (1320, 965, False)):
        frame, left, top = tile_at(x, y, zoom)
        red, green, _, alpha = field.layer("imagery", frame)[top, left]
        assert (green > 2 * int(red), alpha) == (is_green, 255)


def test_every_weed_shows_from_afar_and_has_an_outline_from_near(fallow):
    painted, source, output = fallow
    field = open_for_review(str(source), str(output))
    for x, y in painted.plants["weed"]:
        frame, left, top = tile_at(x, y, 19)
        assert field.layer("weeds", frame)[max(top - 1, 0) : top + 2, max(left - 1, 0) : left + 2, 3].any()
    picture = field.layer("weeds", Frame.around(*degrees(x, y), 0.2, 100))
    assert (picture[50, 50, 3], picture[50, 60:75, 3].max(), picture[50, 25:40, 3].max()) == (0, 255, 255)


def test_a_hole_in_the_flight_shows_as_not_seen(tmp_path):
    painted = sow([], weeds=30)
    painted.pixels[400:500, 400:500] = 0
    run("scout", tmp_path / "out", source=painted.write(tmp_path / "field.tif", nodata=0), crop="none").path("Weed map")
    picture = open_for_review(str(tmp_path / "field.tif"), str(tmp_path / "out")).layer(
        "unseen", Frame.around(*degrees(450, 450), 2, 100)
    )
    assert (picture[..., 3] > 0).mean() == pytest.approx(0.25, abs=0.03)


def test_notes_reach_every_prescription_and_outlast_prune(fallow, tmp_path):
    painted, source, original = fallow
    notes = places.notes_of(output := shutil.copytree(original, tmp_path / "out", ignore=lambda *_: ["mlflow"]), source)
    before, weed = (
        zones_of(run("prescribe", output, source=source, rate=200)),
        shapely.Point(degrees(*painted.plants["weed"][0])),
    )
    bare, soil = [
        point for x in range(100, 900, 150) if not before.intersects(point := shapely.Point(degrees(x, 500)))
    ][:2]
    notes.add(notes.marks, bare, "dock")
    notes.add(notes.marks, soil, "Soil")
    notes.add(notes.no_spray, weed.buffer(2e-6), "no_spray")
    run("prune", output).path("Report")
    after = zones_of(run("prescribe", output, source=source, rate=200))
    assert [after.contains(point) for point in (bare, soil, weed)] == [True, False, False]
    assert zones_of(run("prescribe", output, source=source, rate=200, min_count=5)).contains(bare)


@contextmanager
def reviewing(source, root):
    guard, command = Guard(root / "home", loopback=True), [BIN / "weedsight", "review", source, "--no-browser"]
    with running(
        [*command, f"--output={root / 'out'}"], guard.env, cwd=root, stdout=subprocess.PIPE, text=True
    ) as server:
        yield re.search(r"http://127\.0\.0\.1:\S+", server.stdout.readline())[0]
    assert guard.attempts == []


@pytest.mark.slow
def test_only_the_printed_address_is_answered(fallow, tmp_path):
    with reviewing(fallow[1], tmp_path) as address:
        place = urlsplit(address)

        def ask(path, **headers):
            connection = http.client.HTTPConnection(place.hostname, place.port)
            connection.request("GET", path, headers=headers)
            return connection.getresponse()

        frame_tile = f"{place.path}tiles/imagery/20/550502/357000"
        assert (ask(place.path).status, Image.open(io.BytesIO(ask(frame_tile).read())).size) == (200, (256, 256))
        refused = [
            ask("/"),
            ask("/guess/"),
            ask(frame_tile, Host="example.org"),
            ask(frame_tile, Origin="http://example.org"),
        ]
        refused += [ask(f"{place.path}{up}field.tif") for up in ("../", "%2e%2e/", "_nicegui/..%2f..%2f")]
        assert {answer.status for answer in refused} == {403}
        assert {ask(place.path + path).status for path in ("field.tif", "tiles/imagery/99/1/1")} == {404}
        upgrade = {
            "Upgrade": "websocket",
            "Connection": "Upgrade",
            "Sec-WebSocket-Key": "a" * 22 + "==",
            "Sec-WebSocket-Version": "13",
        }
        socket = f"{place.path}_nicegui_ws/socket.io/?EIO=4&transport=websocket"
        assert [ask(socket, Origin=origin, **upgrade).status for origin in (f"http://{place.netloc}", "null")] == [
            101,
            403,
        ]


SEES_A_TILE = """[...document.querySelectorAll('.leaflet-tile-loaded')].map(tile => tile.getBoundingClientRect())
    .some(box => box.left < 900 && box.right > 0)"""


@pytest.mark.slow
def test_a_field_is_scouted_corrected_checked_and_prescribed_in_the_browser(browser, tmp_path):
    source, page, requests = sow(straight(1024), weeds=60).write(tmp_path / NAME), browser.page, []
    notes = places.notes_of(tmp_path / "out", source)
    (tmp_path / "conf/local").mkdir(parents=True)
    (tmp_path / "conf/local/parameters.yml").write_text(json.dumps(SHORT))
    page.on("request", lambda request: requests.append(request.url))

    def click(tab, x, y, marks=None):
        tab.locator(".leaflet-container").click(position={"x": x, "y": y})
        if marks is not None:
            expect(tab.get_by_text(f"Marks: {marks}.")).to_be_visible()

    with reviewing(source, tmp_path) as address:
        page.goto(address)
        expect(page.get_by_text(NAME, exact=True)).to_be_visible()
        page.get_by_role("button", name="Scout this field").click()
        expect(page.get_by_text("Learning", exact=True)).to_be_visible()
        expect(page.get_by_text("Mapped by scout/1")).to_be_visible()
        page.get_by_role("radio", name="Weed").click()
        click(page, 500, 500, 1)
        click(page, 550, 450, 2)
        page.get_by_role("button", name="Undo").click()
        expect(page.get_by_text("Marks: 1.")).to_be_visible()
        (second := page.context.browser.new_page(viewport=page.viewport_size)).goto(address)
        second.get_by_role("radio", name="Species").click()
        second.get_by_label("The weed's name").fill("<b>dock</b>")
        expect(second.locator(".leaflet-tile-loaded").first).to_be_visible()
        click(second, 600, 600, 2)
        click(page, 450, 400, 3)
        second.close()
        for _ in range(4):  # However far the map is dragged, it comes back to the field.
            page.mouse.move(100, 500)
            page.mouse.down()
            page.mouse.move(900, 500, steps=4)
            page.mouse.up()
        page.wait_for_timeout(2000)
        page.wait_for_function(SEES_A_TILE, timeout=20_000)
    assert list(gpd.read_file(notes.marks)["label"]) == ["weed", "<b>dock</b>", "weed"]  # The server was killed.

    source.with_suffix(".yml").write_text('classes: {"<b>dock</b>": {role: weed}}')
    with reviewing(source, tmp_path) as address:
        page.goto(address)
        page.get_by_role("tab", name="Unsure").click()
        for number, key in enumerate("wkz", 1):
            expect(page.get_by_text(f"Plant {number}:")).to_be_visible()
            page.keyboard.press(key)
        expect(page.get_by_text("Plant 2:")).to_be_visible()
        browser.screenshot("review-gallery")
        page.get_by_role("button", name="Learn").click()
        expect(page.get_by_text(re.compile("Mapped by scout/2.*× <b>dock</b>. Marks: 4."))).to_be_visible()
        page.get_by_role("tab", name="Mark").click()
        page.get_by_role("radio", name="No spray").click()
        for corner in ((650, 300), (750, 300), (700, 380)):
            click(page, *corner)
        page.get_by_role("button", name="Finish the area").click()

        page.get_by_role("tab", name="Spray").click()
        expect(page.get_by_text("not checked on this field")).to_be_visible()
        page.get_by_role("tab", name="Check").click()
        page.get_by_role("button", name="Start the spot check").click()
        expect(page.get_by_text("Place 1 of 100")).to_be_visible()
        browser.screenshot("review-check")
        (check,) = notes.checks().values()
        for number, place in enumerate(check["places"], 1):
            expect(page.get_by_text(f"Place {number} of 100")).to_be_visible()
            page.keyboard.press("y" if place["sprayed"] else "n")
        expect(result := page.get_by_text("about 100% of its weeds are covered")).to_be_visible()
        sentence = result.inner_text()

        page.get_by_role("tab", name="Spray").click()
        page.get_by_label("Rate").fill("20000")
        expect(figures := page.get_by_text("Tank:")).to_be_visible()
        browser.screenshot("review-spray")
        with page.expect_download(timeout=120_000) as download:
            page.get_by_role("button", name="Download for the stick").click()
        stick, tank = zipfile.ZipFile(download.value.path()), re.search(r"Tank: (\S+)", figures.inner_text())[1]
    assert "TASKDATA/TASKDATA.XML" in stick.namelist()
    assert all(
        text in html.unescape(stick.read("operator_sheet.html").decode())
        for text in (sentence, f">{tank} L for", "no_spray.gpkg")
    )
    assert {urlsplit(url).hostname for url in requests if not url.startswith(("data:", "blob:"))} == {"127.0.0.1"}

    # A mark made from an answer changes the zones, and the answers then certify nothing.
    assert run("prescribe", tmp_path / "out", source=source, rate=200).metrics["spot_check"]["answers"] == 100
    notes.add(notes.marks, shapely.Point(degrees(512, 512)).buffer(2e-5), "weed")
    assert run("prescribe", tmp_path / "out", source=source, rate=200).metrics["spot_check"] is None
