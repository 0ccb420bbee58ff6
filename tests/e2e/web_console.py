"""The web console in Chromium, as an operator uses it."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from support import BUILD, SLOWDOWN

PATIENCE_MS = 30_000 * SLOWDOWN

_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextmanager
def chromium():
    """Meanwhile this thread has Playwright's event loop, and can run no asynchronous test."""
    program = shutil.which("chromium")
    if program is None:
        pytest.skip("no chromium: scripts/setup --tests installs it on Debian")
    assert (BUILD / "console/app.js").exists(), f"{BUILD}/console is missing: run scripts/test"
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=_FLAGS)


class Console:
    """One tab. `close` fails if a script failed, or a request left `url` or had the token in its address."""

    def __init__(self, browser, url, **options):
        self.url = f"{url}/"
        self.context = browser.new_context(**{"viewport": {"width": 1360, "height": 900}} | options)
        self.context.set_default_timeout(PATIENCE_MS)
        self.page = self.context.new_page()
        self.requests, self._faults, self._tokens = [], [], []
        self.context.on("request", lambda request: self.requests.append(request.url))
        self.page.on("pageerror", lambda error: self._faults.append(error))
        self.page.on("popup", lambda popup: self._faults.append(popup.url))
        self.page.on("dialog", self._refuse)
        self.page.on("console", self._note_violation)

    def _refuse(self, dialog):
        self._faults.append(dialog.message)
        dialog.dismiss()

    def _note_violation(self, message):
        if "Content Security Policy" in message.text:
            self._faults.append(message.text)

    def close(self):
        self.context.close()
        assert self._faults == []
        assert [url for url in self.requests if not url.startswith((self.url, "data:", "blob:"))] == []
        assert not any(token in url for token in self._tokens for url in self.requests)

    def go(self, route):
        self.page.goto(f"{self.url}#/{route}")

    def offer(self, token):
        self._tokens.append(token)
        self.page.get_by_label("Token").fill(token)
        self.page.keyboard.press("Enter")

    def sign_in(self, token, route=""):
        self.go(route)
        self.offer(token)
        expect(self.button("Sign out")).to_be_visible()
        return self

    @property
    def main(self):
        return self.page.get_by_role("main")

    @property
    def rows(self):
        return self.page.locator("tbody tr")

    @property
    def steps(self):
        return self.page.locator("details")

    @property
    def state(self):
        return self.page.locator(".page-head .badge")

    @property
    def terminal(self):
        return self.page.locator(".xterm-rows")

    @property
    def sections(self):
        return self.page.get_by_role("navigation", name="Sections").get_by_role("link")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def card(self, title):
        return self.page.get_by_role("region", name=title, exact=True)

    def figure(self, title):
        return self.page.get_by_role("group", name=title, exact=True).locator(".figure")

    def row(self, text):
        return self.rows.filter(has_text=text)

    def follow(self, name):
        self.page.get_by_role("link", name=name, exact=True).first.click()

    def search(self, text):
        self.page.get_by_role("searchbox").fill(text)

    def choose(self, label, value):
        self.page.get_by_role("combobox", name=label).select_option(value)

    def confirm(self, name):
        self.button(name).click()
        self.page.get_by_role("dialog").get_by_role("button", name=name).click()

    def open_step(self, text):
        step = self.steps.filter(has=self.page.locator("summary", has_text=text))
        step.locator("summary").click()
        return step

    def open_terminal(self):
        self.follow("Terminal")
        self.button("Open terminal").click()
        expect(self.terminal).to_contain_text("#")

    def enter(self, line):
        self.page.keyboard.insert_text(line)
        self.page.keyboard.press("Enter")

    def shows(self, text):
        expect(self.main).to_contain_text(text)

    def set_hidden(self, is_hidden):
        """A headless browser hides no tab by itself."""
        script = """(value) => {
            Object.defineProperty(document, "hidden", { value, configurable: true });
            document.dispatchEvent(new Event("visibilitychange"));
        }"""
        self.page.evaluate(script, is_hidden)
