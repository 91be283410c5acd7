"""Whatever the manual points at is there."""

import re
from urllib.parse import unquote, urlsplit

import pytest

from tests.docs.manual import PAGES, ROOT, anchors, code_spans, fences, links

FOLDERS = "benchmarks|deploy|examples|kscheduler_ui|scheduler_core|scripts|templates|tests"
OF_THE_CHECKOUT = rf"(?<![\w/.-])(?:\./)?((?:{FOLDERS})/[\w./-]*\w)"


def targets(page):
    """Each relative link, as a path from the top of the checkout and an anchor."""
    for link in map(urlsplit, links(page)):
        if not link.scheme:
            path = (ROOT / page).parent / unquote(link.path) if link.path else ROOT / page
            yield path.resolve().relative_to(ROOT.resolve()).as_posix(), link.fragment


@pytest.mark.parametrize("page", PAGES)
def test_links_resolve(page):
    broken = [
        f"{path}#{anchor}"
        for path, anchor in targets(page)
        if not (ROOT / path).exists() or (anchor and anchor not in anchors(path))
    ]
    assert broken == []


@pytest.mark.parametrize("page", PAGES)
def test_the_files_and_modules_that_it_names_exist(page):
    code = "\n".join([*code_spans(page), *(text for _, text in fences(page))])
    modules = re.findall(r"python -m ((?:benchmarks|tests)[\w.]*)", code)
    absent = [path for path in re.findall(OF_THE_CHECKOUT, code) if not (ROOT / path).exists()]
    for module in modules:
        path = ROOT / module.replace(".", "/")
        if not (path.with_suffix(".py").exists() or (path / "__main__.py").exists()):
            absent.append(module)
    assert absent == []


def test_the_readme_links_to_every_page():
    assert set(PAGES) - {path for path, _ in targets("README.md")} == {"README.md"}


def test_every_image_is_shown():
    images = {path.relative_to(ROOT).as_posix() for path in ROOT.glob("docs/images/*")}
    assert images - {path for page in PAGES for path, _ in targets(page)} == set()
