"""Driving the dashboard in a browser."""

import contextlib

import pytest
from playwright.sync_api import expect

PATIENCE_MS = 45_000
expect.set_options(timeout=PATIENCE_MS)

WIDTHS = pytest.mark.parametrize("width", [1280, 390])


@contextlib.contextmanager
def watched_page(browser, **options):
    """Fails the test if a script threw, opened an alert, or ran into the page's security policy."""
    faults = []
    with browser.new_context(**{"viewport": {"width": 1400, "height": 1000}, **options}) as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda note: "Content Security Policy" in note.text and faults.append(note.text))
        yield page
    assert not faults


def sign_in(page, queue, view=""):
    """`view` is what else the address has, such as run=7."""
    page.goto(queue.cli("web").stdout.strip() + (view and f"&{view}"))
    expect(page.locator("#connection")).to_have_text("Live")


def press(page, name):
    page.get_by_role("button", name=name).press("Enter")


def row(page, run_id):
    return page.locator(f"#runs tr[data-key='{run_id}']")


def listed(page):
    return page.locator("#runs td.id")


def overflow(page):
    """By how many pixels the page, or a dialog that is open, is wider than it has room for."""
    return page.evaluate(
        """() => Math.max(...[document.documentElement, ...document.querySelectorAll("dialog[open]")]
            .map((each) => each.scrollWidth - each.clientWidth))"""
    )
