import json
import time

from support.projects import node


def recipe(project, name, task_class=None, **matches):
    named = {"task_class": task_class or name}
    about = {"name": named["task_class"], "matches": matches}
    project.recipe([node("work", "command", run="true")], name=name, task_class=about, workflow=named, contract=named)


def classify(project, text):
    return json.loads(project.cli("classify", "--json", "-m", text).stdout)


def test_word_forms_count_once_and_parts_of_words_never(project):
    recipe(project, "zoo", keywords=["wobble", "wobbling", "feed llama", "cat"], path_globs=["pens/**", "!pens/old/**"])
    best = classify(project, "It wobbles\n\nwhen feeding llamas of a category in ./pens/a.txt:3.")["candidates"][0]
    assert [(hit["text"], hit["points"]) for hit in best["hits"]] == [
        ("wobbles", 2),
        ("feeding llamas", 2),
        ("pens/a.txt", 2),
    ]
    assert classify(project, "pens/old/a.txt")["outcome"] == "no_match"


def test_run_says_what_it_chose_and_spends_nothing_on_a_tie(project):
    recipe(project, "ant", keywords=["alpha", "gamma"])
    recipe(project, "bee", keywords=["beta"])
    for text in ("alpha beta", "nothing at all"):
        refused = project.cli("run", "-m", text)
        assert refused.returncode == 2 and "ant, bee" in refused.stderr
    assert not (project.home / "state.db").exists()
    ran = project.cli("run", project.write("kickoff.md", "gamma"))
    assert ran.returncode == 0 and 'chose the recipe ant (score 2): keyword "gamma"' in ran.stderr


def test_bad_patterns_and_broken_recipes_are_reported_and_passed_over(project):
    recipe(project, "slow", regex=["(a|aa)+$", "(", "((a{999}){999}){999}", "b$"], path_globs=["*a" * 20 + "*c"])
    project.write("recipes/torn/task_class.yaml", "name: [")
    began = time.monotonic()
    found = classify(project, f"x/{'a' * 200}b")
    assert found["recipe"] == "slow" and time.monotonic() - began < 20
    assert len(found["problems"]) >= 4 and "torn is left out" in found["problems"][-1]


def test_a_projects_recipe_shadows_the_shipped_one_by_name_or_class(project):
    assert classify(project, "The export crashes")["recipe"] == "code-fix"
    recipe(project, "ours", "code_fix", keywords=["crash"])
    recipe(project, "docs", "manuals")
    assert classify(project, "Fix the bug: it crashes")["recipe"] == "ours"
    assert classify(project, "Update the README")["recipe"] is None
