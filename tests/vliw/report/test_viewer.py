"""The viewer, driven in headless Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tickpack.vliw.machine import Origin, Program
from tickpack.vliw.report import profile
from tickpack.vliw.report.viewer import viewer_page

AWKWARD = "x = a < b  # </script><img src=x onerror=alert(1)>"
MARGIN, AXIS, TRACKS = 58, 18, 23


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert path, "these tests need Chromium on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def open_viewer(browser, tmp_path):
    page, errors = browser.new_page(offline=True, viewport={"width": 1300, "height": 900}), []
    page.on("pageerror", lambda error: errors.append(error))

    def open_profile(found):
        (tmp_path / "viewer.html").write_text(viewer_page(found), encoding="utf-8")
        page.goto((tmp_path / "viewer.html").as_uri())
        expect(page.locator("#range")).to_have_text(f"Cycles 0 to {found.summary.cycles - 1:,}", timeout=60_000)
        return page

    yield open_profile
    page.close()
    assert not errors


def cell(page, across, track):
    box = page.locator("#schedule").bounding_box()
    return {"x": MARGIN + across * (box["width"] - MARGIN), "y": (track + 0.5) / TRACKS * (box["height"] - AXIS)}


def colour_at(page, position):
    read = "(canvas, {x, y}) => [...canvas.getContext('2d').getImageData(x, y, 1, 1).data]"
    return page.locator("#schedule").evaluate(read, position)


def test_clicking_shows_the_source_and_follows_dependences(open_viewer, tmp_path):
    (tmp_path / "kernel.py").write_text(AWKWARD)
    line = Origin(str(tmp_path / "kernel.py"), 1, 3)
    bundles = [{"load": [("const", 1, 5)]}, {"alu": []}, {"alu": [("<", 2, 1, 1)]}, {"store": [("store", 0, 2)]}]
    origins = [{"load": [line._replace(overhead="constant")]}, {}, {"alu": [line]}, {"store": [line._replace(group=4)]}]
    page = open_viewer(profile(Program(bundles, origins=origins), [0], name=AWKWARD))
    less, store = cell(page, 2.9 / 4, 0), cell(page, 3.9 / 4, 20)
    assert colour_at(page, less) == colour_at(page, store) != colour_at(page, cell(page, 1.9 / 4, 0))
    page.select_option("#colour", "element group")
    expect(page.locator("#legend")).to_contain_text("element group 4")
    page.evaluate("new Promise(requestAnimationFrame)")
    assert colour_at(page, less) != colour_at(page, store)

    page.locator("#schedule").click(position=less)
    expect(page.locator("#details")).to_contain_text("Ready in cycle 1, issued in cycle 2")
    expect(page.locator("#details")).to_contain_text(f"kernel.py:1 {AWKWARD}")
    expect(page.locator("#consumers button")).to_have_text("cycle 3, store 0: store s0, s2")
    page.locator("#producers button").click()
    expect(page.locator("#details")).to_contain_text("overhead: constant, for kernel.py:1")
    assert page.locator("img").count() == 0


def test_a_long_run_zooms_to_single_operations(open_viewer):
    loop = {"alu": [("-", 0, 0, 1)], "valu": [("+", 8, 8, 16)], "flow": [("cond_jump", 0, 1)]}
    page = open_viewer(profile(Program([{"load": [("const", 0, 149_998), ("const", 1, 1)]}, loop]), []))
    for colouring in ("wait after ready", "critical chain", "operation"):
        page.select_option("#colour", colouring)
    page.click("#zoom-in")
    expect(page.locator("#range")).to_have_text("Cycles 37,500 to 112,499")
    page.fill("#go", "140000")
    page.press("#go", "Enter")
    expect(page.locator("#range")).to_have_text("Cycles 139,976 to 140,024")
    page.locator("#schedule").click(position=cell(page, 0.5, 12))
    expect(page.locator("#producers button")).to_have_text("cycle 139,999, valu 0: s8:16 = s8:16 + s16:24")
    page.mouse.wheel(0, 100_000)
    expect(page.locator("#range")).to_have_text("Cycles 0 to 149,999")
