"""Time a schedule viewer in headless Chromium: opening it, and each frame while zooming in and out.

tickpack vliw profile fir length=550000 --html profile.html
python benchmarks/vliw_sim_viewer.py profile.html [--screenshot FILE]
"""

import argparse
import shutil
import statistics
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

ZOOM_IN_AND_OUT = """async () => {
  const milliseconds = [];
  for (let frame = 0; frame < 120; frame++) {
    const start = performance.now();
    const wheel = new WheelEvent("wheel", { deltaY: frame < 60 ? -60 : 60, clientX: 700 });
    document.getElementById("schedule").dispatchEvent(wheel);
    await new Promise(requestAnimationFrame);
    milliseconds.push(performance.now() - start);
  }
  return milliseconds;
}"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("page", type=Path)
    parser.add_argument("--screenshot", help="also save a close view with one operation selected")
    arguments = parser.parse_args()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1400, "height": 915})
        start = time.perf_counter()
        page.goto(arguments.page.resolve().as_uri())
        page.wait_for_function("document.getElementById('range').textContent")
        print(f"{arguments.page.stat().st_size / 1e6:.2f} MB, opens in {time.perf_counter() - start:.1f} s")
        tools = page.context.new_cdp_session(page)
        tools.send("Performance.enable", {"timeDomain": "threadTicks"})
        frames = page.evaluate(ZOOM_IN_AND_OUT)
        metrics = {metric["name"]: metric["value"] for metric in tools.send("Performance.getMetrics")["metrics"]}
        print(f"a frame takes {statistics.median(frames):.0f} ms (median), {max(frames):.0f} ms at worst")
        print(f"of which {1000 * metrics['TaskDuration'] / len(frames):.1f} ms is CPU time on the page's thread (mean)")
        if arguments.screenshot:
            page.fill("#go", "400")
            page.press("#go", "Enter")
            page.locator("#schedule").click(position={"x": 700, "y": 230})
            page.evaluate("new Promise(requestAnimationFrame)")
            page.screenshot(path=arguments.screenshot)


if __name__ == "__main__":
    main()
