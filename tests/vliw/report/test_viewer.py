"""The viewer, driven in headless Chromium."""

import itertools
import math
import re

import pytest
from playwright.sync_api import expect

from tickpack.vliw.machine import Origin, Program
from tickpack.vliw.report import profile
from tickpack.vliw.report.viewer import viewer_page

AWKWARD = "x = a < b  # </script><img src=x onerror=alert(1)>"
MARGIN, AXIS, TRACKS = 58, 18, 23


@pytest.fixture
def open_viewer(open_page):
    def open_profile(found, **window):
        page = open_page(viewer_page(found), **window)
        expect(page.locator("#range")).to_have_text(f"Cycles 0 to {found.summary.cycles - 1:,}", timeout=60_000)
        return page

    return open_profile


def cell(page, across, track):
    box = page.locator("#schedule").bounding_box()
    return {"x": MARGIN + across * (box["width"] - MARGIN), "y": (track + 0.5) / TRACKS * (box["height"] - AXIS)}


def colour_at(page, position):
    page.evaluate("new Promise(requestAnimationFrame)")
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


def busy_loop(turns):
    """A long loop, with one multiplication before it and two after."""
    start = {"load": [("const", 0, turns), ("const", 1, 1)], "alu": [("*", 4, 5, 5)]}
    loop = {"alu": [("-", 0, 0, 1)], "valu": [("multiply_add", 1008, 1008, 1016, 1024)], "flow": [("cond_jump", 0, 1)]}
    return profile(Program([start, loop, {"alu": [("*", 4, 4, 4), ("*", 6, 4, 4)]}]), [])


def test_keys_act_wherever_the_focus_is_and_a_cycle_can_be_entered_twice(open_viewer):
    page = open_viewer(busy_loop(1000))
    for _ in range(2):
        page.fill("#go", "500")
        page.press("#go", "Enter")
        expect(page.locator("#range")).to_have_text("Cycles 476 to 524")
        for key, shown in ("ArrowRight", "486 to 534"), ("+", "498 to 522"), ("-", "486 to 534"):
            page.keyboard.press(key)
            expect(page.locator("#range")).to_have_text(f"Cycles {shown}")
        page.click("#fit")
    page.click("#legend button >> nth=0")
    page.click("#next")
    page.click("#producers button, #consumers button")
    page.keyboard.press("Escape")
    expect(page.locator("#details")).to_contain_text("Click an operation")
    expect(page.locator("#legend [aria-pressed=true], #stepper:visible")).to_have_count(0)


def test_a_few_operations_of_a_long_run_show_and_can_be_stepped_through(open_viewer):
    page = open_viewer(busy_loop(200_000))
    last = cell(page, 1, 1)
    last["x"] -= 1
    before = colour_at(page, last)
    page.click("#legend button:text-is('*')")
    swatch = page.locator("#legend [aria-pressed=true] i").evaluate("i => getComputedStyle(i).backgroundColor")
    assert before[:3] != colour_at(page, last)[:3] == list(map(int, re.findall(r"\d+", swatch)))
    for key, place, text in ("n", 1, "s4 = s5 * s5"), ("n", 2, "s4 = s4 * s4"), ("n", 3, "s6 ="), ("p", 2, "s4 = s4"):
        page.keyboard.press(key)
        expect(page.locator("#place")).to_have_text(f"{place} of 3 picked out")
        expect(page.locator("#details > b")).to_contain_text(text)
    page.select_option("#colour", "critical chain")
    expect(page.locator("#place")).to_contain_text("200,00")


def test_details_start_at_their_top(open_viewer):
    readers = [{"alu": [("+", 2 + n, 1, 1)]} for n in range(30)]
    page = open_viewer(profile(Program([{"load": [("const", 1, 5)]}, *readers]), []))
    page.locator("#schedule").click(position=cell(page, 0.5 / 31, 18))
    page.evaluate("details.style.height = '40px'")
    page.click("#consumers button >> nth=29")
    assert page.evaluate("details.scrollTop") == 0


def test_labels_in_the_schedule_never_cut_a_word(open_viewer):
    found = busy_loop(100)
    page = open_viewer(found, width=800)
    page.evaluate(
        "() => { drawn = new Set(); CanvasRenderingContext2D.prototype.fillText = (text) => drawn.add(text) }"
    )
    for key in "+" * 7:
        page.keyboard.press(key)
        page.evaluate("new Promise(requestAnimationFrame)")
    drawn, assembly = page.evaluate("[...drawn]"), found.trace.assembly()
    operands = {word for text in drawn for word in text.split() if re.match(r"s\d", word)}
    assert operands <= set(" ".join(assembly).split())
    assert all(text in assembly or text.endswith("…") for text in drawn if "=" in text)
    assert max(assembly, key=len) in drawn


@pytest.mark.parametrize("width", [800, 1300])
def test_the_first_screen_has_the_findings_and_no_two_kinds_look_alike(open_viewer, tmp_path, width):
    (tmp_path / "kernel.py").write_text("".join(f"line number {n}\n" for n in range(1, 31)))
    lines = [Origin(str(tmp_path / "kernel.py"), n, 0) for n in [*range(1, 31), *[7] * 20]]
    lines += [lines[0]._replace(overhead=f"kind {n}") for n in range(8)]
    bundles = [{"alu": [("+", n, 99, 99)]} for n in range(len(lines))]
    found = profile(Program(bundles, origins=[{"alu": [line]} for line in lines]), [])
    page = open_viewer(found, width=width, height=600)
    expect(page.locator("#findings code").first).to_have_text("line number 7")
    expect(page.locator("#findings").get_by_text(found.advice[0].text)).to_be_in_viewport(ratio=1)
    swatches = page.locator("#legend i").evaluate_all("all => all.map(i => getComputedStyle(i).backgroundColor)")
    colours = [list(map(int, re.findall(r"\d+", swatch))) for swatch in swatches]
    assert len(colours) == 38
    assert min(itertools.starmap(math.dist, itertools.combinations(colours, 2))) > 20
