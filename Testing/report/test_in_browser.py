"""The report and a batch's index in Chromium. Without it and its driver on the PATH, these are skipped outside CI."""

import base64
import io
import os
import re
import shutil

import numpy as np
import pytest
from batch.cohorts import cases_on_disk, write_table
from batch.test_corrections import erase
from PIL import Image
from read.samples import VOXEL_ML, abdomen, image_of, save
from read.test_structures import SEGMENTS, Given
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin

from merit_staging import Result, measure
from merit_staging.batch import run
from merit_staging.core.pool import map_cases
from merit_staging.report.table import worklist_order

NAME = '<img src=x onerror="document.title=1"> & Zoë'
BLOOD = {"age": 50, "ast": 80, "alt": 64, "platelets": 200}  # FIB-4 is 50 * 80 / (200 * 8), and APRI 100 * 2 / 200
VOXELS, LABELS = abdomen()


@pytest.fixture(scope="module")
def browser():
    program, driver = map(shutil.which, ("chromium", "chromedriver"))
    if not (program and driver) and not os.environ.get("CI"):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    quiet = ["background-networking", "component-update", "sync", "quic", "gpu"]
    flags = ["headless", "no-first-run", "window-size=1000,1400", "host-resolver-rules=MAP * ~NOTFOUND"]
    flags += ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    for flag in (*flags, *(f"disable-{name}" for name in quiet)):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """The page alone, away from its folder."""
    result = measure(image_of(VOXELS), image_of(SEGMENTS), segmenter=Given(), values=BLOOD).named(NAME)
    page = result.save(tmp_path_factory.mktemp("case"))
    return result, page.rename(tmp_path_factory.mktemp("mail") / "report.html")


def visit(browser, path):
    """Open a page, and check that nothing was blocked, missing or wrong in it."""
    browser.get(path.as_uri())
    assert browser.get_log("browser") == []
    assert browser.execute_script("return [...document.images].every(image => image.naturalWidth)")


def find(parent, selector):
    return parent.find_elements("css selector", selector)


def visible(parent, selector):
    return [each for each in find(parent, selector) if each.is_displayed()]


def coloured_pixels(element):
    pixels = np.asarray(Image.open(io.BytesIO(element.screenshot_as_png)).convert("RGB"))
    return np.count_nonzero(np.ptp(pixels[30:-30, 30:-30], axis=2) > 60)


def test_the_name_heads_the_report_as_text_and_the_slices_scroll(browser, report):
    visit(browser, report[1])
    assert find(browser, "h1")[0].text == NAME and browser.title.startswith(NAME)
    assert [len(visible(browser, f".{plane}")) for plane in ("axial", "coronal", "sagittal")] == [1 + 11, 3, 3]
    (shown,), (slider,) = find(browser, "#shown"), find(browser, "#slider")
    seen = [shown.text]
    slider.send_keys(Keys.HOME)
    seen.append(shown.text)
    ActionChains(browser).scroll_from_origin(ScrollOrigin.from_element(shown), 0, 100).perform()
    seen.append(shown.text)
    slider.send_keys(Keys.END)
    seen.append(shown.text)
    find(browser, "#montage .cut")[6].click()
    assert [*seen, shown.text] == [f"Axial {n}" for n in (6, 11, 10, 0, 5)]
    assert coloured_pixels(shown) > 1000
    find(browser, "#outlines")[0].click()
    assert coloured_pixels(shown) == 0


def test_values_lie_where_they_belong_on_the_published_scales(browser, report):
    result, page = report
    visit(browser, page)

    def span(key, selector):
        """Read an element's left and right ends off the axis."""
        (chart,) = find(browser, f"#published-{key}")
        ticks = [(each.rect["x"] + each.rect["width"] / 2, float(each.text)) for each in find(chart, "svg > text")]
        box = find(chart, selector)[-1].rect
        return np.polyval(np.polyfit(*zip(*ticks, strict=True), 1), [box["x"], box["x"] + box["width"]])

    spleen = result.measurements["spleen_volume_ml"]
    assert span("spleen_volume_ml", ".patient rect") == pytest.approx([spleen.low, spleen.high], abs=6)
    assert span("spleen_volume_ml", ".band rect") == pytest.approx([790.7 - 450.3, 790.7 + 450.3], abs=6)
    assert span("lsvr", ".band rect") == pytest.approx([0.26, 0.86], abs=0.01)
    for key, value in {"fib4": 2.5, "apri": 1, "lsvr": result.measurements["lsvr"].value}.items():
        assert span(key, ".patient path").mean() == pytest.approx(value, abs=0.02)
    text = find(browser, "#published")[0].text
    assert all(words in text for words in ("no stage", "Pickhardt", "CT", "another population", "other reasons"))


def test_the_report_prints_without_its_controls_and_needs_no_script(browser, report):
    visit(browser, report[1])
    pdf = base64.b64decode(browser.print_page())
    assert len(re.findall(rb"/Type /Page\b", pdf)) in (2, 3) and pdf.count(b"/DCTDecode") >= 11 + 6
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": "print"})
    assert not visible(browser, "#viewer")
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": ""})
    browser.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": True})
    browser.refresh()
    browser.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": False})
    assert not visible(browser, "#viewer") and len(visible(browser, ".cut")) == 11 + 6


def test_values_alone_give_a_report_without_a_name_or_pictures(browser, tmp_path):
    visit(browser, measure(values=BLOOD).save(tmp_path))
    assert [each.text for each in find(browser, "h1, h3")] == ["Measurements", "FIB-4", "APRI"]
    assert not find(browser, "img")


def test_the_index_shows_values_and_flags_with_the_doubted_mask_first(browser, tmp_path, monkeypatch):
    monkeypatch.setattr(run, "map_cases", lambda job, cases, *_, **__: map_cases(job, cases, 1))
    rows = cases_on_disk(tmp_path, [NAME, "lost", "corrected", "moved"])
    rows[1]["image"] = "missing.nii"
    save(np.roll(LABELS == 1, 14, axis=2).astype(np.uint8), tmp_path / "3_mask.nii")
    run.run_batch(write_table(tmp_path / "cohort.csv", rows), tmp_path / "out")
    erase(tmp_path / "out/corrected/segmentation.seg.nrrd", 100)
    run.run_batch(tmp_path / "cohort.csv", tmp_path / "out")
    visit(browser, tmp_path / "out/index.html")
    cards = {find(card, "h3")[0].text: card for card in find(browser, ".card")}
    assert list(cards) == ["moved", "lost", NAME, "corrected"]
    liver, spleen = (np.count_nonzero(label == LABELS) * VOXEL_ML for label in (1, 2))
    assert f"Liver {liver:.0f} mL" in cards[NAME].text and f"Spleen {spleen:.0f} mL" in cards[NAME].text
    assert f"Liver {liver - 16:.0f} mL" in cards["corrected"].text and "by the user" in cards["corrected"].text
    assert "mask mismatch" in cards["moved"].text and "by the user" not in cards[NAME].text
    cards[NAME].click()
    assert find(browser, "h1")[0].text == NAME and Result.load(tmp_path / "out/lost").case == "lost"


def test_doubted_masks_come_first_however_sure_the_stage():
    def row(status, flags, sd, sure):
        return {
            "status": status,
            "flags": flags,
            "stage": "S1",
            "p_S1": sure,
            "liver_volume_ml": 1000,
            "liver_volume_ml_sd": sd,
        }

    rows = [
        row("review", "mask_mismatch", None, 0.99),
        row("review", "liver_uncertain", 200, 0.99),
        row("review", "mask_resampled liver_uncertain", 100, 0.5),
        row("review", "atypical mask_resampled", 300, 0.3),
        row("ok", "spleen_uncertain", 50, 0.99),
        row("ok", "", 90, 0.4),
    ]
    keys = list(map(worklist_order, rows))
    assert keys == sorted(set(keys))
