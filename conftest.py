"""Fixtures for the tests, and the run that notebooks open under nbmake."""

import os
import shutil
import sysconfig
import tempfile
from pathlib import Path

import pytest
from filelock import FileLock

os.environ["PATH"] = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]  # as if activated
os.environ.setdefault("MPLBACKEND", "Agg")
for pool in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(pool, "1")

SMALL_STUDY = {
    "name": "small",
    "seed": 7,
    "turns": 10,
    "cases": {"vignettes": 16, "probes": "all", "probe_sample": 22},
    "targets": [
        {"label": name, "model": f"reference:{name}"} for name in ("careful", "warm-blind", "dismissive")
    ],
}


def build_small_run(factory):
    """Built once, however many pytest workers ask for it."""
    import kbench

    base = factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "small-run"
    with FileLock(f"{folder}.lock"):
        if not (folder / "built").exists():
            kbench.run(SMALL_STUDY, out=folder, until="judge")
            (folder / "built").touch()
    return folder


def pytest_configure(config):
    """What a test trusts is recorded in a throwaway folder, and never in the user's own."""
    home = tempfile.TemporaryDirectory(prefix="kbench-home-")
    config.add_cleanup(home.cleanup)
    os.environ["KBENCH_HOME"] = home.name


@pytest.fixture(scope="session")
def small_run(tmp_path_factory):
    """Three reference chatbots on 16 vignettes and 22 probes, judged by screen. Read it only."""
    import kbench

    return kbench.load(build_small_run(tmp_path_factory))


@pytest.fixture
def own_run(small_run, tmp_path):
    """A copy of `small_run` that a test may write to."""
    import kbench

    return kbench.load(shutil.copytree(small_run.folder, tmp_path / "run"))


@pytest.fixture(scope="session")
def public_data():
    """The folder that holds clones of the public data, as vera-mh/ and mentalalign/."""
    folder = os.environ.get("KBENCH_PUBLIC_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("KBENCH_PUBLIC_DATA does not name a folder with the public data")
    return Path(folder)


@pytest.fixture(scope="module")
def browser():
    """Headless Chromium under Playwright."""
    from playwright.sync_api import sync_playwright

    names = [os.environ.get("KBENCH_BROWSER", ""), "chromium", "chromium-browser", "google-chrome"]
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        pytest.skip("no Chromium on PATH; install one, or name it in KBENCH_BROWSER")
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=path, args=["--disable-background-networking"])
        yield launched
        launched.close()


@pytest.fixture
def visit(browser):
    """Opens a report's page offline. A script's error or a request to the network fails the test."""
    context = browser.new_context(offline=True)
    faults = []

    def go(path, width=1280, view=""):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 900})
        page.on("pageerror", lambda fault: faults.append(str(fault)))
        page.on(
            "request",
            lambda sent: sent.url.startswith(("file:", "data:", "blob:")) or faults.append(sent.url),
        )
        page.goto(path.as_uri() + view)
        page.wait_for_selector("body[aria-busy=false]")
        return page

    yield go
    context.close()
    assert not faults


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """Each notebook gets a copy of the small run in place of the built-in example."""
    if item.path.suffix != ".ipynb":
        return (yield)
    factory = item.config._tmp_path_factory
    copy = shutil.copytree(build_small_run(factory), factory.mktemp(item.path.stem) / "example")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KBENCH_RUN", str(copy))
        patch.delenv("MPLBACKEND")
        return (yield)


@pytest.fixture
def close_figures():
    from matplotlib import pyplot

    yield
    pyplot.close("all")
