"""The web dashboard in headless Chromium, at a desktop's width and at a phone's."""

import os
import re
from pathlib import Path

from playwright.sync_api import expect

from support import wait_for

WIDTHS = {"desktop": 1280, "phone": 390}
RATE = re.compile(r"^[1-9][\d.]*\s[kM]?H/s$")
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]

expect.set_options(timeout=60_000)


def card(page, label):
    return page.locator("#devices article", has_text=label)


def pool(page, address):
    return page.locator("#pools article").filter(has=page.locator("h3", has_text=address))


def press(page, name, token=None):
    """Clicks a button, and gives the token if one is passed."""
    page.get_by_role("button", name=name, exact=True).click()
    if token:
        page.fill("#token", token)
        page.keyboard.press("Enter")


def assert_fits(page):
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


def photograph(pages, name):
    """Checks the layout, and keeps pictures if WARPICK_SCREENSHOTS names a folder."""
    for page in pages:
        assert_fits(page)
        if folder := os.environ.get("WARPICK_SCREENSHOTS"):
            file = Path(folder) / f"{name}-{page.viewport_size['width']}.png"
            page.screenshot(path=file, full_page=True)


def columns_of_line(page):
    """The columns of pixels in the hashrate's plot that have the line's colour."""
    return page.locator("#rate-plot canvas").evaluate("""(canvas) => {
        const { width, height } = canvas;
        const { data } = canvas.getContext("2d").getImageData(0, 0, width, height);
        const isLine = (at) => data[at + 3] > 128 && data[at + 2] - data[at] > 100;
        const rows = [...Array(height).keys()];
        const hasLine = (x) => rows.some((y) => isLine(4 * (y * width + x)));
        return [...Array(width).keys()].filter(hasLine);
    }""")


def stretches_of_mining(page):
    """Counts the separate runs of the line across the hashrate's plot."""
    columns = set(columns_of_line(page))
    return sum(column - 1 not in columns for column in columns)


def assert_the_line_falls_behind(page):
    """Time goes on at the plot's right edge, and nothing is drawn for it."""
    end = max(columns_of_line(page))
    wait_for("the line to fall behind", lambda: max(columns_of_line(page)) < end - 3)
