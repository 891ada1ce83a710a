import shutil
import subprocess
import sys
from itertools import combinations

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow])
settings.load_profile("seeded")


@pytest.fixture
def tickpack(tmp_path):
    """Run the real command in a temporary folder. It must succeed, unless `ok=False`, when it must fail cleanly."""

    def run(*arguments, ok=True):
        command = [sys.executable, "-m", "tickpack", *map(str, arguments)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
        assert (done.returncode == 0) == ok, done.stdout + done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A real Dask scheduler and two worker processes on loopback: a client, and the workers."""
    from distributed import Client

    folder, processes = tmp_path_factory.mktemp("dask"), []

    def start(*arguments):
        shared = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command = [sys.executable, "-m", "dask", *arguments, *shared, "--scheduler-file", folder / "scheduler.json"]
        processes.append(subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL))

    try:
        start("scheduler", "--port", "0")
        for _ in range(2):
            start("worker", "--nthreads", "1", "--no-nanny", "--local-directory", folder)
        with Client(scheduler_file=folder / "scheduler.json", timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
            yield client, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert path, "these tests need Chromium on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def open_page(browser, tmp_path):
    """Show a page in headless Chromium, offline. Its scripts must raise no error."""
    errors = []

    def show(html, width=1300, height=900, scheme="light"):
        page = browser.new_page(offline=True, viewport={"width": width, "height": height}, color_scheme=scheme)
        page.on("pageerror", lambda error: errors.append(error))
        (tmp_path / "shown.html").write_text(html, encoding="utf-8")
        page.goto((tmp_path / "shown.html").as_uri())
        return page

    yield show
    for context in browser.contexts:
        context.close()
    assert not errors


@pytest.fixture
def check_legible():
    """The page fits its window and follows the colour scheme; no chart's labels are small, cut or overlapping."""
    measure = """() => ({
      overflows: document.documentElement.scrollWidth > innerWidth,
      paper: getComputedStyle(document.body).backgroundColor,
      labels: [...document.querySelectorAll("svg text")].map((text) => ({
        text: text.textContent, ink: getComputedStyle(text).fill,
        size: parseFloat(getComputedStyle(text).fontSize) * text.ownerSVGElement.getScreenCTM().a,
        box: text.getBoundingClientRect().toJSON(), chart: text.ownerSVGElement.getBoundingClientRect().toJSON(),
      })),
    })"""

    def is_dark(colour):
        return int(colour.removeprefix("rgb(").split(",")[0]) < 128

    def overlap(a, b):
        across = min(a["right"], b["right"]) - max(a["left"], b["left"])
        return across > 1 and min(a["bottom"], b["bottom"]) - max(a["top"], b["top"]) > 3

    def check(page, scheme):
        found = page.evaluate(measure)
        assert not found["overflows"]
        assert is_dark(found["paper"]) == (scheme == "dark")
        assert found["labels"]
        for label in found["labels"]:
            assert label["size"] >= 11.9 and is_dark(label["ink"]) == (scheme == "light"), label
            box, chart = label["box"], label["chart"]
            assert chart["left"] - 1 <= box["left"] and box["right"] <= chart["right"] + 1, label
        assert not [(a["text"], b["text"]) for a, b in combinations(found["labels"], 2) if overlap(a["box"], b["box"])]

    return check
