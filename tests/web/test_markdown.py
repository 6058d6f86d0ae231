"""A model's Markdown becomes a tree in which nothing can run or load."""

import json

import pytest

from mini_ork.ide_pages.markdown import markdown


def test_structure_is_kept():
    assert markdown("\ufeff# Plan\r\n\r\n3. *a* `b`\r\n") == [
        {"tag": "h1", "children": ["Plan"]},
        {
            "tag": "ol",
            "start": 3,
            "children": [
                {"tag": "li", "children": [{"tag": "em", "children": ["a"]}, " ", {"tag": "code", "children": ["b"]}]}
            ],
        },
    ]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("<script>x</script>", "<script>x</script>"),
        ("[a](javascript:x)", "[a](javascript:x)"),
        ("[a](/api/runs)", "a"),
        ("![a](data:image/png;base64,AA)", "a"),
        ("![a](https://example.org/a.png)", {"tag": "a", "href": "https://example.org/a.png", "children": ["a"]}),
    ],
)
def test_markup_stays_text_and_images_become_links(text, shown):
    assert markdown(text) == [{"tag": "p", "children": [shown]}]


@pytest.mark.parametrize("text", [">" * 500 + " deep", "*" * 4000 + "deep" + "*" * 4000])
def test_deep_nesting_loses_no_word(text):
    assert "deep" in json.dumps(markdown(text))
