"""What a kill keeps in a graph with branches, and when a recorded result is used again."""

from support.projects import chain, edge, node, wait_for


def counted(name, then="true", **keys):
    return node(name, "command", run=f'echo {name} >> "$MINI_ORK_RUN_DIR/ran.log"; {then}', **keys)


def ran_so_far(project):
    return [name for log in project.home.glob("runs/*/ran.log") for name in log.read_text().split()]


def test_two_resumes_repeat_nothing_that_ended_and_an_uneven_join_runs_once(project):
    def waits(name):
        return counted(name, f'until test -e "$MINI_ORK_RUN_DIR/{name}.go"; do sleep 0.02; done')

    nodes = [counted("short"), counted("long1"), waits("long2"), waits("long3"), counted("join")]
    project.recipe(nodes, [*chain("long1", "long2", "long3", "join"), edge("short", "join")])
    words = ("job", "--message=Go")
    for name in ("long2", "long3"):
        process = project.spawn("run", *words)
        wait_for(lambda name=name: name in ran_so_far(project))
        wait_for(lambda: project.sql("SELECT 1 FROM attempts WHERE step = 'short' AND result = 'pass'"))
        process.kill()
        process.communicate()
        [run_dir] = project.home.glob("runs/*")
        (run_dir / f"{name}.go").touch()
        words = ("--resume", run_dir.name)
    assert project.resume(run_dir.name).verdict == "PROVEN"
    assert project.resume(run_dir.name).verdict == "PROVEN"
    assert sorted(ran_so_far(project)) == ["join", "long1", "long2", "long2", "long3", "long3", "short"]


def test_a_pass_is_not_reused_after_a_resume_once_its_input_has_changed(project):
    once = 'mkdir "$MINI_ORK_RUN_DIR/tried" && exit 127; echo spoiled > app.txt'
    nodes = [counted("mend", "echo fixed > app.txt", edits=True), node("check", "verifier")]
    nodes.append(counted("spoil", once, edits=True))
    project.recipe(
        nodes,
        chain("mend", "check", "spoil"),
        {"check": "grep -q fixed app.txt"},
        workflow={"max_self_correction_iterations": 0},
    )
    ran = project.run()
    assert (ran.verdict, ran.results) == ("UNVERIFIED", {"check": "pass"})
    again = project.resume(ran)
    assert (again.verdict, again.results) == ("REFUTED", {"check": "fail"})
    assert ran_so_far(project) == ["mend", "spoil", "spoil"]
