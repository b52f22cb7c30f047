"""The web dashboard in headless Chromium, while the miner works."""

import json
import os
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from support import TOKEN, fetch

MARKUP = '<img src=x onerror="document.title=1"><b>hi</b><script>document.title=2</script>'
RATE = re.compile(r"^[1-9][\d.]*\sk?H/s$")
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def site(start_pool, start_miner):
    # The long word has nowhere to wrap.
    return f"http://{start_miner(start_pool('--message', MARKUP + 'w' * 80))}/"


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "chromium is not on PATH"
    with sync_playwright() as playwright:
        # Chromium will not start as root with its sandbox on.
        yield playwright.chromium.launch(
            executable_path=chromium, args=FLAGS, chromium_sandbox=os.geteuid() != 0
        )


@pytest.fixture
def page(browser, site):
    with browser.new_page() as page:
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        # What the content policy blocks shows up here, and not as a request.
        page.on("console", lambda line: line.type == "error" and errors.append(line.text))
        page.goto(site)
        expect(page.locator("#rate")).to_have_text(RATE)
        yield page
        assert not errors


def test_figures_are_live(page, site):
    accepted = page.locator("#accepted")
    before = int(accepted.inner_text())
    expect(accepted).not_to_have_text(str(before))
    shown = int(accepted.inner_text())
    assert before < shown <= json.loads(fetch(site + "api/status"))["shares"]["accepted"]
    expect(page.locator("#implied")).to_have_text(RATE)
    expect(page.locator("#pool")).to_contain_text("kawpow")
    expect(page.locator("#devices article")).to_contain_text("mining")
    expect(page.locator("#rate-plot polyline")).to_have_attribute("points", re.compile(r"\d \d"))


def test_markup_from_the_pool_stays_text(page):
    expect(page.locator("#message")).to_contain_text(MARKUP)
    assert page.locator("#message *").count() == 0
    assert page.title() == "warpick"


def test_nothing_is_loaded_from_elsewhere(page, site):
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    page.reload()
    expect(page.locator("#rate")).to_have_text(RATE)
    assert site + "api/status" in urls
    assert [url for url in urls if not url.startswith(site)] == []


@pytest.mark.parametrize("width", [320, 390])
def test_it_fits_a_phone(page, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.click("summary")
    expect(page.locator("#message")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_buttons_pause_and_resume(page):
    page.click("summary")
    page.fill("#token", TOKEN)
    for button, state in [("#pause", "paused"), ("#resume", "mining")]:
        page.click(button)
        expect(page.locator("#devices article")).to_contain_text(state)
