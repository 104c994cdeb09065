import shutil

import pytest
from playwright.sync_api import sync_playwright

BROWSER = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    if BROWSER is None:
        pytest.skip("needs Chromium or Chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=BROWSER, args=OFFLINE)


@pytest.fixture
def tab(browser):
    """An empty tab. What it is given must raise no error, and load nothing but itself."""
    tab, trouble, requests = browser.new_page(), [], set()
    tab.on("pageerror", lambda error: trouble.append(error))
    tab.on("console", lambda message: trouble.append(message.text))
    tab.on("request", lambda request: requests.add(request.url.rpartition(".")[2]))
    yield tab
    tab.close()
    assert trouble == []
    assert requests <= {"html"}
