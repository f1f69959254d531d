"""One admin and one browser for all tests."""

import os
import shutil
from collections.abc import Iterator

import pytest
from playwright.sync_api import Browser, Page, expect, sync_playwright
from support import Caller

expect.set_options(timeout=60_000)


@pytest.fixture(scope="session")
def admin(tmp_path_factory: pytest.TempPathFactory) -> Caller:
    return Caller.with_token(tmp_path_factory.mktemp("admin"), os.environ["SUTLER_TOKEN"])


@pytest.fixture(scope="session")
def browser() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser: Browser) -> Iterator[Page]:
    with browser.new_context(ignore_https_errors=True, locale="en") as context:
        context.set_default_timeout(60_000)
        # pytest shows this if the test fails.
        context.on("requestfailed", lambda request: print(request.failure, request.url))
        yield context.new_page()
