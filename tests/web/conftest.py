import pytest

from support.browsing import chromium, new_tab, sign_in
from support.serving import serve


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def served(project):
    with serve(project) as server:
        yield server


@pytest.fixture
def tab(browser, served):
    with new_tab(browser) as opened:
        sign_in(opened, served)
        yield opened
