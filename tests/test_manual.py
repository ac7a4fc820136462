import re
from pathlib import Path

import pytest

from medlt.methods.registry import TASKS, methods_for
from medlt.recipe.schema import Recipe

ROOT = Path(__file__).parents[1]


def test_the_reference_names_every_setting_and_no_other():
    text = (ROOT / "docs/reference.md").read_text("utf-8")
    named, settings = set(re.findall(r"`([\w.]+)`", text)), set(Recipe.names())
    options = {name for task in TASKS for method in methods_for(task).values() for name in method.Options.names()}
    assert settings | options <= named
    assert {name for name in named if re.match(r"(data|split|image|augment|ifl_options)\.(?!csv)", name)} <= settings


@pytest.mark.parametrize("page", sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]), ids=lambda page: page.name)
def test_every_link_leads_to_a_page_and_its_heading(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8")) if anchor else []
        assert target.exists()
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
