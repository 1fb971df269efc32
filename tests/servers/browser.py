"""Chromium, driven by Playwright."""

import shutil

import pytest

from tests.servers import skip_or_fail

# Names under .example resolve to loopback, and simulate other sites. No other name resolves.
RESOLVER_RULES = "--host-resolver-rules=MAP *.example 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
TIMEOUT_MS = 60_000
# Shortens the status page's refresh interval, which many assertions wait for.
FAST_REFRESH_SCRIPT = """{
    const schedule = window.setTimeout;
    window.setTimeout = (callback, delay) => schedule(callback, delay === 2000 ? 400 : delay);
}"""


# Not for the whole session: while it lives, Playwright occupies the thread's event loop.
@pytest.fixture(scope="module")
def chromium():
    from playwright.sync_api import expect, sync_playwright

    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        skip_or_fail("there is no chromium on PATH")
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=path, args=[RESOLVER_RULES, "--disable-gpu", "--no-proxy-server"]
        )
        yield browser
        browser.close()


@pytest.fixture
def page(chromium):
    """A tab. A script error, or anything that the security policy blocks, fails the test."""
    tab = chromium.new_page(viewport={"width": 1280, "height": 800})
    tab.set_default_timeout(TIMEOUT_MS)
    tab.add_init_script(FAST_REFRESH_SCRIPT)
    errors = []
    tab.on("pageerror", lambda error: errors.append(str(error)))
    tab.on("console", lambda line: "Security Policy" in line.text and errors.append(line.text))
    yield tab
    tab.close()
    assert not errors


def has_horizontal_overflow(page):
    return page.evaluate("document.documentElement.scrollWidth > window.innerWidth")
