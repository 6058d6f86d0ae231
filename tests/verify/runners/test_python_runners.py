"""pytest, unittest and Django, run for real through a suite."""

import pytest

from mini_ork.verify.runners.results import Kind, Status
from support.running import running, statuses

PYTEST = "python3 -m pytest -p no:cacheprovider"
UNITTEST = "python3 -m unittest discover"
MIXED = {
    "pytest.ini": "[pytest]\naddopts = -x --doctest-modules\ntestpaths = tests lib.py\n",
    "lib.py": 'def two():\n    """\n    >>> two()\n    2\n    """\n    return 2\n',
    "tests/test_broken.py": "import absent\n",
    "tests/test_off.py": "import pytest\npytest.skip(allow_module_level=True)\ndef test_off(): pass\n",
    "tests/test_mixed.py": """
        import subprocess, sys, unittest, pytest

        @pytest.fixture
        def leaky():
            yield
            raise OSError("teardown")

        def test_red(): assert 1 == 2
        def test_teardown(leaky): pass
        @pytest.mark.xfail
        def test_known(): assert 0
        @pytest.mark.parametrize("path", [__file__])
        def test_path(path): pass

        def test_nested(tmp_path):
            (tmp_path / "test_inner.py").write_text("def test_inner(): assert 0")
            assert subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path).returncode == 1

        class Cases(unittest.TestCase):
            def test_each(self):
                for n in (1, 2):
                    with self.subTest(n=n):
                        self.assertEqual(n, 1)
        """,
}
CASES = """
    import unittest

    class Plain(unittest.TestCase):
        def test_green(self): pass
        def test_red(self): self.assertEqual(1, 2)
        @unittest.skip("later")
        def test_skipped(self): pass
        @unittest.expectedFailure
        def test_known(self): self.fail()
        def test_each(self):
            for n in (1, 2):
                with self.subTest(n=n):
                    self.assertEqual(n, 1)
        def test_nested(self):
            unittest.TextTestRunner().run(unittest.TestSuite([Plain("test_red")]))

    class NoStart(unittest.TestCase):
        @classmethod
        def setUpClass(cls): raise OSError("set up")
        def test_one(self): pass

    class NoEnd(unittest.TestCase):
        @classmethod
        def tearDownClass(cls): raise OSError("tear down")
        def test_one(self): pass
    """


def case(body, prelude=""):
    methods = "".join(f"    def test_{name}(self): {code}\n" for name, code in body.items())
    return f"import os, random, unittest\n{prelude}\nclass T(unittest.TestCase):\n{methods}"


def named(result, name):
    return next(test for test in result.tests.values() if test.name == name)


@pytest.mark.parametrize("options", ["", pytest.param(" -n 2", marks=pytest.mark.heavy)])
def test_pytest_accounts_for_every_test(tmp_path, options):
    with running(tmp_path, MIXED, PYTEST + options) as run:
        result = run()
        assert statuses(result) == {
            "lib.py::lib.two": "passed",
            "tests/test_broken.py": "failed",
            "tests/test_mixed.py::test_red": "failed",
            "tests/test_mixed.py::test_teardown": "failed",
            "tests/test_mixed.py::test_known": "skipped",
            "tests/test_mixed.py::test_path[tests/test_mixed.py]": "passed",
            "tests/test_mixed.py::test_nested": "passed",
            "tests/test_mixed.py::Cases::test_each": "failed",
            "tests/test_mixed.py::Cases::test_each [subtest (n=2)]": "failed",
        }
        assert not result.problem
        assert "assert 1 == 2" in named(result, "test_red").output
        assert list(statuses(result, Kind.STEP).values()) == ["not run"]
        again = run(files=["tests/test_mixed.py"], tests=[named(result, "test_path")])
        assert [test.name for test in again.with_status(Status.PASSED) if test.kind is Kind.TEST] == ["test_path"]
        assert not again.load_errors and again.code == 0


def test_unittest_accounts_for_every_test(tmp_path):
    skips = "import unittest\nraise unittest.SkipTest\n"
    files = {"test_a.py": CASES, "test_broken.py": "import absent\n", "test_off.py": skips}
    with running(tmp_path, files, f"{UNITTEST} --failfast") as run:
        result = run()
    assert statuses(result) == {
        "test_a.NoEnd.test_one": "failed",
        "test_a.NoStart.test_one": "failed",
        "test_a.Plain.test_each": "failed",
        "test_a.Plain.test_each [subtest (n=2)]": "failed",
        "test_a.Plain.test_green": "passed",
        "test_a.Plain.test_known": "skipped",
        "test_a.Plain.test_nested": "passed",
        "test_a.Plain.test_red": "failed",
        "test_a.Plain.test_skipped": "skipped",
        "test_broken.py": "failed",
    }
    assert not result.problem and "1 != 2" in named(result, "test_red").output


@pytest.mark.parametrize("runner", [f"{PYTEST} tests", f"{UNITTEST} -s tests"])
def test_selection_comes_before_collection_and_never_widens(tmp_path, runner):
    files = {
        "Makefile": f"test:\n\t{runner}\n",
        "tests/test_a.py": case({"one": "pass", "two": "open('ran', 'w').close()"}),
        "tests/test_b.py": case({"three": "pass"}, "open('imported', 'w').close()"),
        "other/test_c.py": case({"four": "pass"}),
    }
    with running(tmp_path, files, "make test") as run:
        selected = run(files=["tests/test_a.py"], tests=())
        assert len(statuses(selected)) == 2 and not (run.site.path / "imported").exists()
        assert "test_four" not in {test.name for test in run(files=["other/test_c.py"]).tests.values()}
        listed = run(tests=())
        assert list(statuses(listed).values()) == ["not run"] * 3
        assert listed.code == 0 and not listed.ran_whole and not (run.site.path / "ran").exists()
        assert list(statuses(run(tests=[named(listed, "test_three")])).values()) == ["not run", "not run", "passed"]


@pytest.mark.parametrize("runner", [PYTEST, UNITTEST])
def test_an_exit_in_a_test_loses_results(tmp_path, runner):
    with running(tmp_path, {"test_a.py": case({"a": "pass", "b": "os._exit(0)", "c": "pass"})}, runner) as run:
        result = run()
    assert list(statuses(result).values()) == ["passed", "lost", "lost"] and result.problem


@pytest.mark.parametrize("runner", [PYTEST, UNITTEST])
def test_repetitions_start_afresh_with_their_own_seeds(tmp_path, runner):
    draw = "open('drawn', 'a').write(f'{random.random()} {hash(\"a\")}\\n')"
    tests = case({"fresh": "SEEN.append(1); assert len(SEEN) == 1", "x": draw, "y": draw}, "SEEN = []")
    with running(tmp_path, {"test_a.py": tests}, runner) as run:
        for seed in (5, 5, 6):
            result = run(files=["test_a.py"], repeat=3, seed=seed)
            assert named(result, "test_fresh").attempts == (Status.PASSED,) * 3 and not result.problem
        drawn = (run.site.path / "drawn").read_text().splitlines()
    assert drawn[:6] == drawn[6:12] and len(set(drawn)) == 12


def test_a_conftest_that_does_not_load_covers_the_tests(tmp_path):
    with running(tmp_path, {"conftest.py": "import absent\n", "test_a.py": "def test_a(): pass\n"}, PYTEST) as run:
        result = run(files=["test_a.py"], repeat=2)
    assert statuses(result) == {".": "failed failed"} and "absent" in result.missing_tool


def test_a_test_that_passes_on_a_retry_keeps_its_failure(tmp_path):
    retry = """
        from _pytest.runner import runtestprotocol
        def pytest_runtest_protocol(item):
            runtestprotocol(item, log=False)
        def pytest_sessionfinish(session):
            session.exitstatus = 1  # As a coverage threshold does.
        """
    files = {"conftest.py": retry, "test_a.py": "SEEN = []\ndef test_a():\n    SEEN.append(1)\n    assert SEEN[1:]\n"}
    with running(tmp_path, files, PYTEST) as run:
        assert statuses(run(), *Kind) == {"test_a.py::test_a": "failed passed", PYTEST: "failed"}


def test_pytest_is_read_where_a_makefile_replaces_the_import_path(tmp_path):
    files = {"Makefile": f"test:\n\tPYTHONPATH=. {PYTEST}\n", "test_a.py": case({"a": "assert 0", "b": "pass"})}
    with running(tmp_path, files, "make test") as run:
        result = run(tests=())
    assert statuses(result) == {"test_a.T::test_a": "failed", "test_a.T::test_b": "passed"} and result.ran_whole


def test_tests_that_another_module_loads_can_be_selected(tmp_path):
    loader = "import doctest, lib\ndef load_tests(loader, tests, pattern): return doctest.DocTestSuite(lib)\n"
    with running(tmp_path, {"lib.py": MIXED["lib.py"], "test_docs.py": loader}, UNITTEST) as run:
        test = named(run(), "two")
        assert statuses(run(files=[test.file], tests=[test])) == {"lib.two": "passed"}


def test_django_lists_selects_and_repeats(tmp_path):
    pytest.importorskip("django")
    files = {
        "manage.py": """
            import os, sys
            from django.core.management import execute_from_command_line
            os.environ["DJANGO_SETTINGS_MODULE"] = "settings"
            execute_from_command_line(sys.argv)
            """,
        "settings.py": "SECRET_KEY = 'x'\nDATABASES = {'default': {'ENGINE': 'django.db.backends.sqlite3'}}\n",
        "shop/__init__.py": "",
        "shop/tests.py": """
            from django.test import TestCase
            class A(TestCase):
                def test_red(self): self.fail()
            class B(TestCase):
                def test_green(self): pass
            """,
    }
    with running(tmp_path, files, "python3 manage.py test --parallel 2 --failfast") as run:
        result = run()
        assert statuses(result) == {"shop.tests.A.test_red": "failed", "shop.tests.B.test_green": "passed"}
        listed = run(tests=())
        assert set(statuses(listed).values()) == {"not run"} and listed.code == 0
        again = run(files=["shop/tests.py"], tests=[named(result, "test_green")], repeat=2)
        assert named(again, "test_green").attempts == (Status.PASSED,) * 2 and again.code == 0


@pytest.mark.parametrize(("imports", "sessions"), [("import os", 1), ("import os\nimport shop", 3)])
def test_each_repetition_imports_the_code_afresh_in_as_few_sessions_as_that_allows(tmp_path, imports, sessions):
    note = "open('log', 'a').write('{} ')\n".format
    conftest = f"{imports}\ndef pytest_sessionstart():\n    {note('session')}"
    files = {"shop.py": note("import"), "conftest.py": conftest, "test_a.py": "import shop\ndef test_a(): pass\n"}
    with running(tmp_path, files, "python3 -m pytest") as run:
        assert statuses(run(files=["test_a.py"], repeat=3)) == {"test_a.py::test_a": "passed passed passed"}
        log = (run.site.path / "log").read_text().split()
    assert (log.count("import"), log.count("session")) == (3, sessions)
