"""Finding runs, in the terminal and in the browser, and reading the lists on a phone."""

import json
import random
import sqlite3
import time
from contextlib import closing

import pytest
from playwright.sync_api import expect

from mini_ork.errors import MiniOrkError
from mini_ork.ide_pages import page
from mini_ork.operations.epics import scheduling
from mini_ork.state import runs
from mini_ork.state.db import MIGRATIONS, Store
from mini_ork.state.epics import create_epic
from mini_ork.state.runs import RunRow, create_run, delete_run
from mini_ork.state.traces import start_attempt
from support.browsing import chromium, new_tab, sign_in, visit
from support.projects import chain, node, wait_for
from support.serving import serve

REQUESTS = {
    "code": 'Fix getUserName() in src/user_db.py: "quoted" AND NOT slow, 100% of C code',
    "french": "Réparer le CAFÉ de la Straße",
    "cjk": "修复登录页面のバグ 로그인을 🚀",
    "odd": "before\0after caf\udce9",
}
SEARCHES = {
    "code": ["username", "serNa", "user_db.py", "db", "c", '"quoted', "AND NOT", "slow* (fix", "100%", "-fix ^code"],
    "french": ["reparer", "cafe\u0301", "STRASSE", "ｃａｆｅ", "straße, café!"],  # noqa: RUF001
    "cjk": ["登录", "录", "バグ", "ﾊﾞｸﾞ", "로그인", "🚀"],
    "odd": ["after", "after\0caf\udce9"],
    None: ["fix cafe", "fix OR cafe", "录登", '"', "*", "%", "text:fix", "'; DROP TABLE task_runs; --", "NEAR("],
}


def row(name, kickoff, at=1.0, **more):
    values = {"status": "rolled_back", "verdict": "REFUTED", **more}
    return RunRow(name, "job", "job", f"Task {at:.0f}", kickoff, "", "", "", "{}", name, at, at, **values)


def found(store, **parameters):
    return [each["run_id"] for each in page("runs", store, store.path.parent, **parameters)["runs"]]


@pytest.mark.parametrize("filters", [{}, {"verdict": "REFUTED"}], ids=["by the index", "among few runs"])
def test_any_typed_text_is_searched_as_words(tmp_path, filters):
    with Store(tmp_path / "state.db") as store:
        for name, request in REQUESTS.items():
            create_run(store, row(name, request))
        for name, searches in SEARCHES.items():
            for search in searches:
                assert found(store, search=search, **filters) == ([name] if name else []), search
        chance = random.Random(1)
        for _ in range(200):
            noise = "".join(chance.choices("\"'*^:(){}+-\\\0 ab_é录\u0301\udc80", k=8))
            assert found(store, search=f"{noise} absent", **filters) == []
        with pytest.raises(MiniOrkError, match="at most 1,000 characters"):
            found(store, search="x" * 1001)
        delete_run(store, "french")
        assert found(store, search="reparer", **filters) == []
        store.execute("INSERT INTO run_words (run_words, rank) VALUES ('integrity-check', 1)")


@pytest.mark.parametrize("few", [1, 2000])
def test_a_filtered_search_pages_through_each_match_once(tmp_path, monkeypatch, few):
    monkeypatch.setattr(runs, "_FEW_RUNS", few)
    with Store(tmp_path / "state.db") as store:
        for n in range(30):
            create_run(store, row(f"r{n}", ("even", "odd")[n % 2], n, verdict="PROVEN" if n % 3 else "REFUTED"))
        wanted = {"search": "even", "verdict": "refuted", "limit": 3}
        assert found(store, **wanted) == ["r24", "r18", "r12"]
        assert found(store, **wanted, before="r12") == ["r6", "r0"]


def test_the_runs_of_a_home_from_0_1_0_are_found(project):
    project.home.mkdir(exist_ok=True)
    proven = {"status": "published", "verdict": "PROVEN", "branch": "b"}
    rows = [row("a", "Le café"), row("b", "Un cafe", 2, **proven), row("c", "Tea", 3, **proven, delivered_at=4)]
    with closing(sqlite3.connect(project.home / "state.db")) as db, db:
        db.executescript("".join(each.read_text() for each in MIGRATIONS[:8]) + "PRAGMA user_version = 8;")
        columns = [name for (name,) in db.execute("SELECT name FROM pragma_table_info('task_runs')")]
        insert = f"INSERT INTO task_runs VALUES (:{', :'.join(columns)})"
        db.executemany(insert, [each._asdict() for each in rows])

    def listed(*options):
        return [each["run_id"] for each in json.loads(project.cli("status", "--json", *options).stdout)]

    assert listed("--search", "CAFÉ") == ["b", "a"]
    assert listed("--search", "cafe", "--verdict", "refuted") == ["a"]
    assert listed("--undelivered") == ["b"]


def test_a_stopped_attempt_keeps_its_time(project):
    nodes = [node("implementer"), node("check", "verifier"), node("publisher")]
    project.recipe(nodes, chain("implementer", "check", "publisher"), {"check": "sleep 60"})
    project.script({"implementer": [{"reply": "Done.", "files": {"app.txt": "fixed\n"}}]})
    with serve(project) as served:
        run = served.start()
        wait_for(lambda: project.sql("SELECT 1 FROM attempts WHERE step = 'check'"))
        running = served.page("run", run=run)["timeline"][-1]
        project.cli("stop", run)
        stopped = served.page("run", run=run)["timeline"][-1]
        assert (running["state"], stopped["state"]) == ("running", "interrupted")
        assert stopped["seconds"] >= running["seconds"] > 0


def fill(store):
    now = time.time()
    for n in range(60):
        create_run(
            store, row(f"run-{n}", "Réparer 登录" if n == 3 else "Other", n, status=("failed", "rolled_back")[n % 2])
        )
    create_run(store, row("ready", "Other", 60, status="published", verdict="PROVEN", branch="b"))
    start_attempt(store, "run-20", "implementer", 1)
    work = {"recipe": "job", "project_dir": "", "choices": "{}", "kickoff": "", "created_at": now - 9000}
    for n in range(205):
        create_epic(store, [], title=f"Epic {n}", recipe_dir="", priority=0, **work)
        lesson = (None, "gone", "job", "implementer", "fix", n, "A task", f"Mind the gap number {n} in the parser")
        rest = ("Text", "", "retired" if n else "active", None, now)
        store.execute(f"INSERT INTO lessons VALUES ({', '.join('?' * 13)})", lesson + rest)
    store.execute("UPDATE epics SET status = 'done' WHERE id > 1")
    schedule = {"name": "nightly", "cron": "0 * * * *", "zone": "UTC", "search_path": "", "due_at": now - 7200}
    store.insert("automations", work | schedule)
    for lane, at in {"fresh": now, "stale": now - 3 * 86400}.items():
        call = ("ready", "ready", "n", 1, 0, "implementer", lane, "m", None, 9, 7, 0, 0, 0.5, 0, 8, at)
        store.execute(f"INSERT INTO costs VALUES (NULL, {', '.join('?' * 17)})", call)


def test_the_lists_are_searched_paged_and_read_on_a_phone(project):
    with Store(project.home / "state.db") as store, store.transaction():
        fill(store)
    with chromium() as browser, serve(project) as served, new_tab(browser) as tab:
        sign_in(tab, served)
        titles, link = tab.locator("td.main > a"), lambda name: tab.get_by_role("link", name=name, exact=True)
        expect(titles).to_have_count(50)
        tab.keyboard.press("/")
        tab.keyboard.type('"repar 登', delay=20)
        expect(titles).to_have_text(["Task 3"])
        expect(tab.get_by_label("Search runs")).to_have_value('"repar 登')
        tab.get_by_label("Search runs").clear()
        link("not delivered yet").click()
        expect(titles).to_have_text(["Task 60"])
        link("refuted").click()
        expect(titles.first).to_have_text("Task 59")

        link("Task 20").scroll_into_view_if_needed()
        position = tab.evaluate("scrollY")
        link("Task 20").click()
        expect(tab.locator("h1")).to_have_text("Task 20")
        tab.expected.append("Failed to load resource")
        with Store(project.home / "state.db") as store:
            delete_run(store, "run-20")
        expect(tab.get_by_text("This run is gone")).to_be_visible()
        expect(tab.get_by_role("alert")).to_have_count(0)
        tab.go_back()
        expect(titles).to_have_count(50)
        assert tab.evaluate("scrollY") == position > 0

        tab.set_viewport_size({"width": 375, "height": 700})
        link("Older").click()
        expect(titles).to_have_count(9)
        expect(tab.locator('td[data-name="Verdict"] .badge').first).to_be_in_viewport(ratio=1)

        visit(tab, served, "costs?days=90")
        assert tab.locator(".column > div").last.bounding_box()["width"] >= 2
        expect(tab.get_by_label("By lane").locator(".label")).to_have_count(2)
        link("today").click()
        expect(tab.get_by_label("By lane").locator(".label")).to_have_text(["fresh"])

        visit(tab, served, "queue")
        epics = tab.get_by_label("Epics").locator("td.main strong")
        expect(epics.first).to_have_text("Epic 0")
        expect(tab.get_by_text("It is overdue")).to_be_visible()
        expect(tab.get_by_text("No scheduler is running")).to_be_visible()
        with scheduling(project.home):
            expect(tab.get_by_text("No scheduler is running")).to_be_hidden()
        link("Next page").click()
        expect(epics).to_have_count(5)

        visit(tab, served, "lessons?all=true")
        expect(tab.locator("main h2").first).to_contain_text("number 0 ")
        link("Next page").click()
        expect(tab.locator("main section")).to_have_count(5)
        assert tab.locator("main h2").first.bounding_box()["width"] > 180
        assert tab.evaluate("document.documentElement.scrollWidth") == 375
