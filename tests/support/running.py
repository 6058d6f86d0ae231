"""A suite of a small real repository, ready to run any selection."""

from contextlib import contextmanager
from textwrap import dedent

from mini_ork.analysis.change import Change
from mini_ork.config.project import Project, Task
from mini_ork.verify.runners.discovery import find_suites
from mini_ork.verify.runners.results import Kind, Selection
from support.repos import make_repo
from support.sites import sites_for


@contextmanager
def running(folder, files, command, **settings):
    """Gives a function that takes the fields of a Selection. Its `site` is the checkout."""
    repo = make_repo(folder / "repo", {name: dedent(text) for name, text in files.items()})
    with sites_for(repo) as sites:
        tree = sites.workspace.base_tree
        change = Change(sites.workspace.repository, tree, tree)
        (suite,), _ = find_suites(change, Project(test=(Task(".", command),), **settings), "")
        with sites.at(tree) as site:

            def run(silence=None, **fields):
                return suite.run(site, Selection(**fields), 60, silence)

            run.site, run.suite = site, suite
            yield run


def statuses(result, *kinds):
    """Each test's attempts, as words."""
    return {t.id: " ".join(t.attempts) for t in result.tests.values() if t.kind in (kinds or (Kind.TEST, Kind.LOAD))}
