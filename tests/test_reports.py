"""Reports lead with the decision, and their pictures show what is on the field."""

import re
from dataclasses import replace
from html import unescape

import numpy as np
import pytest
import rasterio

from painted import DOCK, GRIDS, PATCH, PIXEL, SOIL, Field, bare_ground
from support import UTM, run
from weedsight.core.card import SavedModel
from weedsight.reports.comparisons import comparison_decision
from weedsight.reports.fitness import evaluation_decision, scores_of_mapper, training_decision
from weedsight.reports.maps import map_page
from weedsight.reports.overviews import PATCH as SOLID
from weedsight.reports.overviews import Overview, weed_density
from weedsight.reports.page import Decision, Section, area, render
from weedsight.reports.prescriptions import prescription_pages, zones_picture
from weedsight.spraying.exports import export
from weedsight.spraying.prescription import Prescription
from weedsight.spraying.spot_check import Cover

GOOD, POOR = {"weeds_found": 0.95, "weed_iou": 0.7}, {"weeds_found": 0.2, "weed_iou": 0.15}


@pytest.fixture(scope="module")
def field(tmp_path_factory, model):
    return Field(tmp_path_factory.mktemp("field"), model)


def words(page):
    return unescape(re.sub(r"<style>.*?</style>|<[^>]*>", "", page, flags=re.DOTALL))


def opening(page):
    """The text of the first verdict, which no section may come before."""
    before, _, rest = page.partition('<section class="decision')
    assert "<h2>" not in before
    text = words(rest.partition(">")[2].partition("</section>")[0])
    assert re.search(r"\w.*What it rests on\. \S.*Next step\. \S", text, re.DOTALL)
    return text


def pages_of(field, folder, **settings):
    prescription = field.prescribe(**settings)
    return prescription_pages(field.map, prescription, export(prescription, folder))


def colour_at(overview, field, place):
    column, row = ~overview.grid * (field.transform * (place[0] / PIXEL, place[1] / PIXEL))
    return overview.pixels[int(row), int(column)].astype(int)


def test_every_report_opens_with_a_verdict(sample_run, photos, tmp_path):
    given = {"model": sample_run.path("Model"), "source": photos}
    pages = [path.read_text("utf-8") for path in (*sample_run.paths("Report"), sample_run.path("Data report"))]
    pages += [run(name, tmp_path, **given).report for name in ("evaluate", "predict")]
    pages.append(run("prune", tmp_path).report)
    for page in pages:
        assert not re.search(r"\b(nan|None)\b", opening(page))


def test_every_score_is_explained(sample_run):
    rows = re.findall(r'data-name="Meaning">([^<]*)<', sample_run.report)
    assert len(rows) > 15 and all(rows)


def test_a_model_is_judged_by_the_network_that_maps(model):
    card = model.card.with_network("best", validation=GOOD, validation_weeds=500)
    card = card.with_network("fast", validation=POOR, validation_weeds=500)
    scores = {"test": GOOD | {"weed_plants": 100}, "fast": {"test": POOR | {"weed_plants": 100}}}
    for light, tone, found in ((False, "good", "95% of 100"), (True, "bad", "20% of 100")):
        changed = SavedModel(model.folder, card.model_copy(update={"fast_finds_as_well": light}), "swnet/1")
        decision = training_decision(changed, scores_of_mapper(changed, "model", scores))
        assert (decision.tone, found in " ".join(decision.rests_on)) == (tone, True)


def test_a_fit_model_that_misses_the_test_weeds_is_not_shown_as_good(model):
    decision = training_decision(model, POOR | {"weed_plants": 100})
    assert decision.tone == "caution" and "missed 80%" in decision.verdict


def test_flattering_or_weedless_images_show_no_model_fit(model):
    scores = GOOD | {"weed_plants": 500}
    assert evaluation_decision(model, "best", scores, None).tone == "good"
    assert evaluation_decision(model, "best", scores, "It learned from them.").tone == "caution"
    assert evaluation_decision(model, "best", {"weeds_found": None, "weed_plants": 0}, None).tone == "caution"


def test_a_comparison_names_its_leader_and_doubts_a_narrow_lead():
    arms = {"a": {"macro_f1": 0.8, "macro_f1_interval": [0.7, 0.9]}, "b": {"macro_f1": 0.75}, "c": {"macro_f1": 0.2}}
    assert (
        comparison_decision(arms | {"untrained": {"side": 3}}).verdict == "a scores highest, but not clearly above b."
    )
    tables = {"20": {"x": {"weed_iou": 0.1}, "y": {"weed_iou": 0.3}}, "detector": {"z": {"map": 0.5}}}
    assert comparison_decision(tables).verdict == "y scores highest with 20 patches. z scores highest for the detector."
    assert comparison_decision({"a": {"weed_iou": None}}).verdict == "No arm has a test score."


@pytest.mark.parametrize("pixel", [0.02, 1.0])
def test_one_weed_and_a_solid_patch_show_at_any_size_of_field(model, tmp_path, pixel):
    grid = UTM, rasterio.Affine(pixel, 0, 500_000, 0, -pixel, 5_500_000)
    field = Field(tmp_path, model, grid, pixel_size=pixel)
    bare, (drawn, key, _) = Overview.of(field.map), weed_density(field.map)
    changed = np.abs(drawn.pixels.astype(int) - bare.pixels).max(2) > 30
    column, row = map(int, ~drawn.grid * (field.transform * (DOCK[0] / PIXEL, DOCK[1] / PIXEL)))
    assert changed[row - 30 : row + 30, column - 30 : column + 30].sum() > 200
    assert (colour_at(drawn, field, SOIL) == colour_at(bare, field, SOIL)).all()
    assert np.abs(colour_at(drawn, field, (PATCH[0] + 1, PATCH[1])) - SOLID).max() < 55
    assert SOLID in dict(key)


@pytest.mark.parametrize("grid", GRIDS)
def test_the_scale_and_north_are_true_in_any_system(model, tmp_path, grid):
    field = Field(tmp_path, model, GRIDS[grid])
    overview = Overview.of(field.map)
    east, north = overview.to_ground() @ (overview.pixels.shape[1], 0)
    assert np.hypot(east, north) == pytest.approx(24, rel=0.02)
    assert np.degrees(np.arctan2(-north, east)) == pytest.approx(25 * (grid == "rotated"), abs=2)
    assert "Sure weeds" in render(*map_page(field.map, flight=field.source))


def test_a_map_has_close_ups_and_names_its_files(field):
    page = map_page(field.map, flight=field.source)
    assert "The map shows 3 weeds on" in opening(html := render(*page))
    assert [len(section.pictures) for section in page.sections[:3]] == [1, 2, 1]
    assert all(text in words(html) for text in ("Unsure weeds", "plants.gpkg", str(field.map.folder), "per m²"))


def test_a_clean_field_and_one_off_the_map_are_reported(model, tmp_path):
    for name in ("clean", "nowhere"):
        (tmp_path / name).mkdir()
    clean = Field(tmp_path / "clean", model, pixels=bare_ground())
    assert "no weeds" in opening(render(*map_page(clean.map, flight=clean.source)))
    assert "Nothing to spray" in opening(render(*pages_of(clean, tmp_path / "out")[0]))
    nowhere = Field(tmp_path / "nowhere", model, (None, rasterio.Affine.identity()))
    assert "No sprayer can follow it" in opening(render(*map_page(nowhere.map, flight=nowhere.source)))


@pytest.mark.parametrize(
    ("check", "verdict"),
    [
        (None, "Check before you spray"),
        (Cover(0.97, 0.9, 100), "Ready to spray"),
        (Cover(0.85, 0.7, 100), "It may miss many weeds"),
        (Cover(0.3, 0.2, 100), "Do not spray by this"),
    ],
)
def test_a_prescription_opens_with_its_spot_check(field, tmp_path, monkeypatch, check, verdict):
    monkeypatch.setattr(Prescription, "check", check)
    for page in pages_of(field, tmp_path, terminal="trimble"):
        text = opening(render(*page))
        assert text.strip().startswith(verdict) and str(check or "not checked on this field") in text
        assert "AgData, in trimble" in words(render(*page))


def test_the_sheet_gives_the_maps_count_and_explains_its_own(field, tmp_path):
    prescription = replace(field.prescribe(threshold=0.05), marked_weeds=2)
    text = opening(render(*prescription_pages(field.map, prescription, export(prescription, tmp_path))[0]))
    assert all(part in text for part in ("shows 3 weeds", "1 more", "That makes 4", "2 weeds that you marked"))


def test_each_rate_has_its_colour(field):
    overview, key = zones_picture(field.map, field.prescribe(rate=[100, 200], rate_steps=[0.6], buffer=0.5))
    assert [meaning for _, meaning in key[:2]] == ["100 L/ha", "200 L/ha from 60.0% weed cover"]
    for place, index in ((DOCK, 0), (PATCH, 1)):
        assert np.abs([colour for colour, _ in key] - colour_at(overview, field, place)).sum(1).argmin() == index


def test_areas_follow_the_unit(field, tmp_path):
    assert [area(2), area(2, "gal/ac"), area(0.03214, "kg/ha"), area(0)] == [
        "2.00 ha",
        "4.94 acres",
        "0.0321 ha",
        "0 ha",
    ]
    for page in pages_of(field, tmp_path, rate=20, unit="gal/ac", terminal="isoxml"):
        assert "acres" in (text := words(render(*page))) and not re.search(r"\bha\b", text)


def test_a_verdict_and_a_key_keep_names_as_text():
    name = "`<b>`{{7*7}}`"
    section = Section(name, [name], [name], [[name]], [("data:,", name)], keys=[[((0, 0, 0), name)]])
    page = render(name, [Decision(name, [name], name)], [section], False)
    assert page.count("<b>") == 2 and "49" not in words(page)


@pytest.mark.slow
def test_the_sheet_fits_a_phone_and_one_page(field, tmp_path, browser):
    (path := tmp_path / "sheet.html").write_text(render(*pages_of(field, tmp_path)[0]), "utf-8")
    browser.page.set_viewport_size({"width": 360, "height": 700})
    browser.page.goto(path.as_uri())
    fits = "[...document.querySelectorAll('html, .scroll')].every(part => part.scrollWidth <= part.clientWidth)"
    assert browser.page.evaluate(fits)
    assert len(re.findall(rb"/Type /Page\b", browser.page.pdf(format="Letter"))) == 1
