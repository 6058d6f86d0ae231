"""The readers for Go, Rust and the JVM on small captured outputs, and the detection of their projects."""

import json

import pytest

from mini_ork.verify.runners import cargo_results, jvm_results
from mini_ork.verify.runners.adapter import TreeFiles
from mini_ork.verify.runners.discovery import find_tests
from mini_ork.verify.runners.go_results import GoEvents
from mini_ork.verify.runners.results import Kind, Selection, Status
from mini_ork.verify.runners.steps import StepRole, split_steps

PASSED, FAILED, LOST = Status.PASSED, Status.FAILED, Status.LOST
START = ("output", "", "mini-ork: start of the test binary\n")
GREEN = [("run", "TestA", ""), ("output", "TestA", "--- PASS: TestA (0.00s)\n"), ("pass", "TestA", "")]


def go_events(*events):
    lines = (json.dumps({"Action": a, "Package": "m", "Test": test, "Output": text}) for a, test, text in events)
    return GoEvents("\n".join(lines))


def go_attempts(events):
    return {test.id: test.attempts for test in events.tests("m", ".", {}, ["TestA", "TestB"])}


def test_gos_pass_for_a_test_that_exited_is_lost():
    events = go_events(START, ("run", "TestA", ""), ("output", "TestA", "ok  \tm\t0.006s\n"), ("pass", "TestA", ""))
    assert go_attempts(events) == {"m::TestA": (LOST,), "m::TestB": (LOST,)}
    assert events.was_cut_short("m")


def test_a_go_result_that_arrives_after_the_next_start_counts_for_its_own():
    panic = [START, ("run", "TestA", ""), ("output", "TestA", "panic: boom\n"), START, ("fail", "TestA", "")]
    events = go_events(*panic, *GREEN, ("output", "", "PASS\n"), ("fail", "", ""))
    assert go_attempts(events)["m::TestA"] == (FAILED, PASSED)


@pytest.mark.parametrize(
    "output",
    [
        "# m [m.test]\na_test.go:3:27: undefined: nope\nFAIL\tm [build failed]\n",
        '{"ImportPath":"m [m.test]","Action":"build-output","Output":"a_test.go:3:27: undefined: nope\\n"}\n'
        '{"Action":"fail","Package":"m","Elapsed":0,"FailedBuild":"m [m.test]"}\n',
    ],
    ids=["before 1.24", "since 1.24"],
)
def test_a_go_package_that_does_not_build_is_a_load_error(output):
    [error] = GoEvents(output).tests("m", "sub", {}, ["TestA"])
    assert (error.kind, error.file, error.status) == (Kind.LOAD, "sub", FAILED)
    assert "undefined: nope" in error.output


def test_libtests_log_with_messages_and_a_last_line_cut_short():
    log = "ok a\nignored: too slow b\nfailed: panic did not contain expected string\n  message: `b` m::c\nok d"
    assert cargo_results.logged(log) == {"a": PASSED, "b": Status.SKIPPED, "m::c": FAILED}


def test_doc_tests_have_no_line_numbers_and_their_output_is_no_result():
    output = """running 2 tests
test src/lib.rs - Sum<A, B>::add (line 11) - compile ... ok
test src/lib.rs - Sum<A, B>::add (line 9) ... FAILED

failures:

---- src/lib.rs - Sum<A, B>::add (line 9) stdout ----
running 1 test
test src/lib.rs - Sum<A, B>::add (line 9) ... ok
test result: ok. 1 passed; 0 failed; 0 ignored; 0 measured
"""
    assert not cargo_results.doc_results(output)[1]
    results, is_complete = cargo_results.doc_results(
        output + "test result: FAILED. 1 passed; 1 failed; 0 ignored; 0 measured"
    )
    first, second = cargo_results.doc_tests(results, "rust", output)
    assert is_complete
    assert first[:4] == ("rust/src/lib.rs - Sum<A, B>::add (example 1)", "rust/src/lib.rs", "add", (FAILED,))
    assert (second.status, cargo_results.filter_for(second)) == (PASSED, "B>::add")


@pytest.mark.parametrize(
    ("path", "file", "name"),
    [
        ("tests::sum", "src/lib.rs", "sum"),
        ("a::tests::sum", "src/a/tests.rs", "sum"),
        ("a::tests::sum::case_1", "src/a/tests.rs", "sum"),
        ("renamed::moved", "src/elsewhere.rs", "moved"),
    ],
)
def test_a_rust_test_has_the_file_and_name_of_its_function(path, file, name):
    functions = "src/lib.rs:fn sum\nsrc/a/mod.rs:mod \nsrc/a/tests.rs:fn sum\nsrc/elsewhere.rs:fn moved\n"
    assert cargo_results.Crate("src/lib.rs", "", functions).test(path, (PASSED,))[1:3] == (file, name)


def test_a_java_test_is_found_in_its_module_and_selected_by_its_class():
    index = "".join(f"./{m}/src/test/java/p/ATest.java:{w}\n" for m in "ab" for w in ("class ATest", "void sum"))
    test = jvm_results.Sources(".", index).test("b", "b", "p.ATest$Inner", "sum(int)[1]", (PASSED,), "")
    assert test[:3] == ("b/p.ATest$Inner::sum(int)[1]", "b/src/test/java/p/ATest.java", "sum")
    assert jvm_results.selected_classes(Selection([test.file], [test])) == ["p.ATest"]


def files_of(texts):
    return TreeFiles(texts, lambda path: texts[path].encode())


@pytest.mark.parametrize(
    ("texts", "task"),
    [
        ({"x/go.mod": "", "x/a/a_test.go": ""}, ("x", "go test ./...")),
        ({"Cargo.toml": "", "src/lib.rs": "#[test]"}, (".", "cargo test")),
        (
            {"Cargo.toml": '[workspace]\nmembers = ["c/*"]', "c/a/Cargo.toml": "", "c/a/src/lib.rs": "#[tokio::test]"},
            (".", "cargo test --workspace"),
        ),
        (
            {"pom.xml": "<module>a</module>", "mvnw": "", "build.gradle": "", "a/pom.xml": "", "a/ATest.java": ""},
            (".", "./mvnw test"),
        ),
        ({"settings.gradle.kts": "", "gradlew": "", "a/build.gradle": "", "a/ATest.kt": ""}, (".", "./gradlew test")),
    ],
)
def test_a_build_of_several_parts_is_one_suite(texts, task):
    assert find_tests(files_of(texts), list(texts), lambda _: False) == [task]


@pytest.mark.parametrize(
    ("line", "is_runner"),
    [
        ("CGO_ENABLED=0 go test -tags slow ./...", True),
        ("go test -c", False),
        ("cargo +nightly test --all-features -- --include-ignored", True),
        ("cargo test --no-run", False),
        ("mvn -q clean verify", True),
        ("mvn install -DskipTests", False),
        ("./gradlew :core:integrationTest", True),
        ("./gradlew assemble -x test", False),
    ],
)
def test_only_calls_that_run_tests_are_runners(line, is_runner):
    [step] = split_steps(line, files_of({})).steps()
    assert (step.role is StepRole.RUNNER) is is_runner
