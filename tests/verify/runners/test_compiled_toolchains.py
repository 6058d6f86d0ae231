"""Real Go, Cargo, Maven and Gradle, in the sandbox, on tiny projects."""

import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

from mini_ork.analysis.change import Change
from mini_ork.config.project import Project
from mini_ork.verify.runners.discovery import find_suites
from mini_ork.verify.runners.results import Kind, Selection, Status
from support.repos import make_repo
from support.sites import patched, sites_for

pytestmark = pytest.mark.heavy
PASSED, FAILED, SKIPPED, LOST = Status.PASSED, Status.FAILED, Status.SKIPPED, Status.LOST


@pytest.fixture(autouse=True)
def private_build_caches(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


@contextmanager
def running(tmp_path, files, command):
    """Yields `run(selection, patch)` for the suite that is detected."""
    with sites_for(make_repo(tmp_path / "repo", files), confined=True) as sites:
        base = sites.workspace.base_tree

        def run(selection=None, patch=None):
            tree = patched(sites, patch) if patch else base
            change = Change(sites.workspace.repository, base, patched(sites, dict.fromkeys(files, "") | (patch or {})))
            [suite], others = find_suites(change, Project(), None)
            assert (suite.name, others) == (command, [])
            suite.warm(sites, base)
            with sites.at(tree) as site:
                return suite.run(site, selection or Selection(), 300)

        yield run


def statuses(result, kind=Kind.TEST):
    return {test.id: test.status for test in result.tests.values() if test.kind is kind}


def only(result, *ids, repeat=1):
    tests = [result.tests[name] for name in ids]
    return Selection(sorted({test.file for test in tests}), tests, repeat)


def go_test(package, body, *imports):
    return f"package {package}\n" + "".join(f'import "{name}"\n' for name in ("testing", *imports)) + body + "\n"


GO = {
    "go.mod": "module m\n\ngo 1.20\n",
    "a_test.go": go_test(
        "m",
        """var runs int
func TestOnce(t *testing.T) { if runs++; runs > 1 { t.Fatal("twice in one process") } }
func TestTable(t *testing.T) {
    t.Run("a b", func(t *testing.T) { fmt.Println("--- PASS: TestFake (0.00s)") })
    t.Run("bad", func(t *testing.T) { t.Error("wrong sum") })
    t.Run("off", func(t *testing.T) { t.Skip() })
}
func Example() { fmt.Println(1)
// Output: 1
}
func FuzzSum(f *testing.F) { f.Add(1); f.Fuzz(func(*testing.T, int) {}) }""",
        "fmt",
    ),
    "sub/b_test.go": go_test("sub", "func TestOnce(t *testing.T) {}"),
}


@needs("go")
def test_go(tmp_path):
    with running(tmp_path, GO, "go test ./...") as run:
        whole = run()
        green = ("m::TestOnce", "m::TestTable/a_b", "m::Example", "m::FuzzSum", "m::FuzzSum/seed#0", "m/sub::TestOnce")
        others = {"m::TestTable": FAILED, "m::TestTable/bad": FAILED, "m::TestTable/off": SKIPPED}
        assert (statuses(whole), whole.problem) == (dict.fromkeys(green, PASSED) | others, ""), whole.output
        bad = whole.tests["m::TestTable/bad"]
        assert (bad.file, bad.name) == ("a_test.go", "TestTable")
        assert "wrong sum" in bad.output

        repeated = run(only(whole, "m::TestOnce", repeat=3))
        assert statuses(repeated) == {"m::TestOnce": PASSED}
        assert repeated.tests["m::TestOnce"].attempts == (PASSED,) * 3

        main = "func TestA(t *testing.T) {}\nfunc TestMain(m *testing.M) { %s }"
        broken = run(
            patch={
                "sub/b_test.go": go_test("sub", "func TestOnce(t *testing.T) { missing() }"),
                "vet/a_test.go": go_test("a", 'func TestA(t *testing.T) { fmt.Printf("%d", "") }', "fmt"),
                "exit/a_test.go": go_test(
                    "a", "func TestA(t *testing.T) { syscall.Exit(0) }\nfunc TestB(t *testing.T) {}", "syscall"
                ),
                "idle/a_test.go": go_test("a", main % ""),
                "after/a_test.go": go_test("a", main % "m.Run(); os.Exit(1)", "os"),
            }
        )
        assert {test.file for test in broken.load_errors} == {"sub", "vet", "after"}
        assert "undefined: missing" in broken.output_of(whole.tests["m/sub::TestOnce"])
        found = statuses(broken)
        assert [found[f"m/{name}"] for name in ("exit::TestA", "exit::TestB", "idle::TestA")] == [LOST, LOST, SKIPPED]


LIBRARY = """pub mod deep;
/// ```
/// assert_eq!(calc::add(1, 1), 2);
/// ```
/// ```compile_fail
/// missing
/// ```
pub fn add(a: i32, b: i32) -> i32 { a + b }
#[cfg(test)]
mod tests {
    use std::io::Write;
    #[test] fn bad() { std::io::stdout().write_all(b"test tests::bad ... ok\\n").unwrap(); panic!("wrong sum") }
    #[test] #[ignore = "slow"] fn off() {}
    #[test] #[should_panic] fn panics() { panic!() }
    #[test] #[should_panic(expected = "a")] fn other_panic() { panic!("b") }
}
"""
RUST = {
    "Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n[workspace]\nmembers = ["crates/*"]\n'
    '[[test]]\nname = "own"\nharness = false\n',
    "src/lib.rs": LIBRARY,
    "src/deep/mod.rs": "#[cfg(test)] mod tests { #[test] fn inner() { assert_eq!(crate::add(1, 1), 2) } }\n",
    "tests/own.rs": "fn main() { assert_eq!(std::env::args().count(), 1) }\n",
    "crates/part/Cargo.toml": '[package]\nname = "part"\nversion = "0.1.0"\nedition = "2024"\n',
    "crates/part/src/lib.rs": "//! ```\n//! assert!(true);\n//! ```\n#[test] fn one() {}\n",
}


@needs("cargo")
def test_cargo(tmp_path):
    inner, example = "src/lib.rs::deep::tests::inner", "src/lib.rs - add (example 1)"
    with running(tmp_path, RUST, "cargo test --workspace") as run:
        whole = run()
        assert statuses(whole) == {
            inner: PASSED,
            "src/lib.rs::tests::bad": FAILED,
            "src/lib.rs::tests::off": SKIPPED,
            "src/lib.rs::tests::panics": PASSED,
            "src/lib.rs::tests::other_panic": FAILED,
            example: PASSED,
            "src/lib.rs - add (example 2)": PASSED,
            "tests/own.rs": PASSED,
            "crates/part/src/lib.rs::one": PASSED,
            "crates/part/src/lib.rs -  (example 1)": PASSED,
        }, whole.output
        assert not whole.problem
        assert whole.tests[inner][1:3] == ("src/deep/mod.rs", "inner")
        assert "wrong sum" in whole.tests["src/lib.rs::tests::bad"].output

        listing = run(Selection(tests=()))
        assert (statuses(listing), listing.problem) == (dict.fromkeys(statuses(whole), Status.NOT_RUN), "")

        changed = run(only(whole, inner, example, repeat=2), {"src/lib.rs": "\n" + LIBRARY.replace("a + b", "a - b")})
        assert (changed.tests[inner].attempts, changed.tests[example].status) == ((FAILED, FAILED), FAILED)
        assert "src/lib.rs::tests::bad" not in changed.tests
        assert not changed.problem

        exiting = run(patch={"tests/exit.rs": "#[test] fn a() { std::process::exit(0) }\n"})
        assert (statuses(exiting)[inner], statuses(exiting)["tests/exit.rs::a"]) == (PASSED, LOST)

        uncompiled = run(patch={"src/deep/mod.rs": "fn f() { missing() }\n"})
        assert uncompiled.status_of(whole.tests[inner]) is FAILED
        assert "missing" in uncompiled.output_of(whole.tests[inner])


def java(name, body, head=""):
    source = f"package p;\nimport org.junit.jupiter.api.*;\n{head or f'class {name}'} {{ {body} }}\n"
    return {f"core/src/test/java/p/{name}.java": source}


JAVA = {
    **java(
        "ATest",
        """static int runs;
        @Test @DisplayName("nice") void ok() {}
        @Test void bad() { Assertions.fail("wrong sum"); }
        @Test void flaky() { Assertions.assertTrue(runs++ > 0); }
        @Test @Disabled void off() {}
        @Nested class Inner { @Test void deep() {} }""",
    ),
    **java("Common", "@Test void inherited() {}", "abstract class Common"),
    **java("BTest", "", "class BTest extends Common"),
    **java("CTest", "@BeforeAll static void start() { throw new Error(); } @Test void never() {}"),
}
PLUGINS = {"surefire": "3.5.4", "compiler": "3.13.0", "resources": "3.3.1"}
MAVEN = {
    "pom.xml": """<project><modelVersion>4.0.0</modelVersion><groupId>p</groupId><artifactId>p</artifactId>
<version>1</version><packaging>pom</packaging><modules><module>core</module></modules>
<properties><maven.compiler.release>11</maven.compiler.release>
<surefire.rerunFailingTestsCount>1</surefire.rerunFailingTestsCount></properties>
<dependencies><dependency><groupId>org.junit.jupiter</groupId><artifactId>junit-jupiter</artifactId>
<version>5.14.4</version></dependency></dependencies><build><plugins>"""
    + "".join(
        f"<plugin><artifactId>maven-{n}-plugin</artifactId><version>{v}</version></plugin>" for n, v in PLUGINS.items()
    )
    + "</plugins></build></project>",
    "core/pom.xml": "<project><modelVersion>4.0.0</modelVersion><parent><groupId>p</groupId><artifactId>p</artifactId>"
    "<version>1</version></parent><artifactId>core</artifactId></project>",
}
GRADLE = {
    "settings.gradle": "include 'core'\n",
    "core/build.gradle": """apply plugin: 'java'
dependencies { testImplementation fileTree('/usr/share/java') {
    include 'junit-jupiter-api.jar', 'junit-jupiter-engine.jar', 'opentest4j.jar', 'apiguardian-api.jar'
    include 'junit-platform-commons.jar', 'junit-platform-engine.jar', 'junit-platform-launcher.jar'
} }
test { useJUnitPlatform(); failFast = true }
""",
}
HAS_PLUGINS = (Path.home() / ".m2/repository/org/apache/maven/surefire/surefire-junit-platform/3.5.4").is_dir()
HAS_JARS = Path("/usr/share/java/junit-jupiter-api.jar").is_file()


@pytest.mark.parametrize(
    ("build", "command"),
    [
        pytest.param(MAVEN, "mvn test", marks=[needs("mvn"), pytest.mark.skipif(not HAS_PLUGINS, reason="plugins")]),
        pytest.param(GRADLE, "gradle test", marks=[needs("gradle"), pytest.mark.skipif(not HAS_JARS, reason="JUnit")]),
    ],
    ids=["maven", "gradle"],
)
def test_java(tmp_path, build, command):
    with running(tmp_path, JAVA | build, command) as run:
        whole = run()
        tests = {test.name: test for test in whole.tests.values() if test.kind is Kind.TEST}
        expected = {"ok": PASSED, "bad": FAILED, "flaky": FAILED, "off": SKIPPED, "deep": PASSED, "inherited": PASSED}
        assert ({name: test.status for name, test in tests.items()}, whole.problem) == (expected, ""), whole.output
        assert tests["flaky"].attempts == ((FAILED, PASSED) if build is MAVEN else (FAILED,))
        assert tests["inherited"].file == "core/src/test/java/p/Common.java"
        assert [test.file for test in whole.load_errors] == ["core/src/test/java/p/CTest.java"]

        selection = only(whole, tests["inherited"].id)
        assert statuses(run(selection)) == {tests["inherited"].id: PASSED}

        exiting = run(selection, java("Common", "@Test void inherited() { System.exit(0); }", "abstract class Common"))
        assert exiting.status_of(tests["inherited"]) in (LOST, SKIPPED), exiting.output

        uncompiled = run(selection, java("Common", "@Test void inherited() { missing(); }", "abstract class Common"))
        assert uncompiled.status_of(tests["inherited"]) is FAILED
        assert "missing" in uncompiled.output_of(tests["inherited"])
