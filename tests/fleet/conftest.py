"""Pools and miners that last as long as a test file, and a browser to watch them with."""

import os
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from dashboard import FLAGS, WIDTHS
from support import ROOT, TOKEN, Process, run


@pytest.fixture(scope="session")
def warpick():
    return Path(os.environ["WARPICK_BIN"]).resolve(strict=True)


@pytest.fixture(scope="module")
def spawn(tmp_path_factory):
    with ExitStack() as stack:

        def start(*command, **variables):
            process = Process(command, tmp_path_factory.mktemp("process"), variables)
            stack.callback(process.stop)
            return process

        yield start


@pytest.fixture(scope="session")
def shared_caches(tmp_path_factory):
    """A flag by which each light cache is built once, and not by every pool and miner."""
    return f"--cache-dir={tmp_path_factory.mktemp('caches')}"


@pytest.fixture(scope="module")
def start_pool(warpick, spawn, shared_caches):
    def start(*more, algo="kawpow", difficulty=5):
        flags = ["-a", algo, "--height=1", "--listen=0", f"--difficulty={difficulty}"]
        pool = spawn(warpick, "pool", *flags, shared_caches, *more)
        pool.address = pool.expect(r"(127\.0\.0\.1:\d+)\s")
        return pool

    return start


@pytest.fixture(scope="module")
def start_miner(warpick, spawn, shared_caches):
    def start(pool, *more, algo="kawpow", token=TOKEN, port=0, **variables):
        devices = [] if "-d" in more else ["-d", "cpu"]
        flags = ["-a", algo, "-o", pool.address, "-u", "wallet", "--intensity=15%", shared_caches]
        api = [f"--api-bind=127.0.0.1:{port}", f"--api-token={token}"]
        miner = spawn(warpick, "mine", *flags, *devices, *more, *api, **variables)
        miner.address = miner.expect(r"API at http://(\S+)\s")
        return miner

    return start


@pytest.fixture(scope="session")
def stub_drivers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drivers")
    for library, source in {"libcuda.so": "cuda.c", "nvml.so": "nvml.c"}.items():
        path = ROOT / "tests/program/stubs" / source
        run("gcc", "-shared", "-fPIC", "-O2", path, "-o", folder / library)
    return folder


@pytest.fixture(scope="module")
def start_on_stubs(stub_drivers, start_pool, start_miner):
    """Mines Ethash on stub cards, which read their faults from the files in a folder."""

    def start(cards, faults, *more):
        variables = {
            "LD_LIBRARY_PATH": str(stub_drivers),
            "WARPICK_NVML": str(stub_drivers / "nvml.so"),
            "STUB_FAULTS": str(faults),
            "STUB_CARDS": cards,
            "STUB_MINES": "1",
        }
        flags = ["-d", "nvidia", "--variant=flight4x4", *more]
        return start_miner(start_pool(algo="ethash"), *flags, algo="ethash", **variables)

    return start


@pytest.fixture(scope="session")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "chromium is not on PATH"
    with sync_playwright() as playwright:
        # Chromium will not start as root with its sandbox on.
        yield playwright.chromium.launch(
            executable_path=chromium, args=FLAGS, chromium_sandbox=os.geteuid() != 0
        )


@pytest.fixture
def open_pages(browser):
    """Opens a miner's dashboard at each width. A script's error fails the test."""
    errors = []

    def note_error(line):
        # What the content policy blocks shows up only here. A refused request is no fault.
        if line.type == "error" and "Failed to load resource" not in line.text:
            errors.append(line.text)

    def open_at(width, miner):
        page = stack.enter_context(browser.new_page(viewport={"width": width, "height": 800}))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", note_error)
        page.goto(miner.url(""))
        return page

    with ExitStack() as stack:
        yield lambda miner: [open_at(width, miner) for width in WIDTHS.values()]
    assert not errors
