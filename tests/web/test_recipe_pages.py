"""The recipes' pages, and the graph that a run's page shares with them."""

from playwright.sync_api import expect

from support.browsing import visit
from support.projects import chain, edge, node

LONG = "look_through_every_module_for_unchecked_input"
MARKUP = "<b>Reads</b> the code"
TEXT_FITS = """all => all.every(node => [...node.querySelectorAll("text")].every(text =>
    text.getBoundingClientRect().right < node.querySelector(".box").getBoundingClientRect().right))"""


def test_a_recipe_is_explained_and_its_run_has_the_same_graph(project, served, tab):
    probe = node("constructor", "command", run="true", outputs=[{"name": "found", "path": "found.json"}])
    nodes = [probe, node(LONG, "researcher", description=MARKUP), node("implementer"), node("check", "verifier")]
    edges = [
        edge("constructor", LONG, condition={"pointer": "/go", "match": {"const": True}}),
        *chain(LONG, "implementer", "check"),
        edge("check", "implementer", "retries", max_rounds=3),
    ]
    project.recipe(nodes, edges, {"check": "echo fine"})
    project.script({"implementer": [{"reply": "Done."}]})
    visit(tab, served, "recipes/job")
    # The failure policy gives `implementer` and `accept` two rounds, and `check` has three, in `accept` too.
    labels = ['if /go in found.json matches {"const": true}', *["at most 2 rounds", "at most 3 rounds"] * 2]
    expect(tab.locator(".edge-label")).to_have_text(labels)
    explained = project.cli("explain", "job").stdout.partition("\n")[2]
    assert tab.get_by_label("What it does").locator(".body").inner_text().split() == explained.split()

    for key in ("j", "j", "Enter"):
        tab.keyboard.press(key)
    panel = tab.get_by_label(f"Node {LONG}")
    expect(panel).to_be_focused()
    for text in (MARKUP, "Do your part."):
        expect(panel).to_contain_text(text)
    panel.get_by_role("link", name="Close").press("Enter")
    expect(tab.locator(f'[data-node="{LONG}"]')).to_be_focused()
    assert tab.eval_on_selector_all(".node", TEXT_FITS)

    visit(tab, served, f"runs/{project.run().run_id}")
    expect(tab.locator(f'[data-node="{LONG}"][data-state] .name')).to_have_text(LONG)
    expect(tab.locator(".edge-label")).to_have_text(labels)
    assert tab.eval_on_selector_all(".node", TEXT_FITS)


def test_a_recipe_that_reads_well_but_does_not_compile_is_marked(project, served, tab):
    project.recipe([node("implementer")], [edge("implementer", "nobody")])
    visit(tab, served, "recipes")
    invalid = tab.get_by_role("row").filter(has=tab.locator(".badge", has_text="invalid"))
    expect(invalid).to_contain_text('no node is named "nobody"')
    expect(invalid.get_by_role("button")).to_have_count(0)
    invalid.get_by_role("link", name="job").click()
    expect(tab.get_by_label("Findings")).to_contain_text("unknown-node")


def test_parallel_nodes_are_drawn_in_the_order_that_explain_gives(project, served, tab):
    tracks = [[f"{stage}_{each}" for stage in ("read", "draft")] for each in "abcd"]
    nodes = [node(name, "researcher") for name in ("first", *(each for track in tracks for each in track), "last")]
    project.recipe(nodes, [link for track in reversed(tracks) for link in chain("first", *track, "last")])
    visit(tab, served, "recipes/job")
    drawn = ["first", *(track[0] for track in tracks), *(track[1] for track in tracks), "last", "accept"]
    expect(tab.locator(".node .name")).to_have_text(drawn)
