"""What the pages name exists: links, scripts, commands, options and settings."""

import re
import subprocess
import sys
from functools import cache

import pytest
from docs.pages import PAGES, ROOT, anchors, examples, mentions, text

from merit_training.staging.settings import Settings


@cache
def help_of(command):
    arguments = [sys.executable, "-m", "merit_training", command, "--help"]
    return subprocess.run(arguments, capture_output=True, encoding="utf-8", check=True).stdout


@pytest.mark.parametrize("page", PAGES)
def test_commands_options_and_scripts_exist(page):
    for line in [*mentions(page), *(code for language, code in examples(page) if language == "sh")]:
        if called := re.search(r"(?:^merit|-m merit_training) (\w[\w-]*)(.*)", line):
            assert set(re.findall(r"--[\w-]+", called[2])) <= set(re.findall(r"--[\w-]+", help_of(called[1]))), line
        for script in re.findall(r"\b(?:Testing|MERITStaging|MERITTraining)/[\w/.-]+", line):
            assert (ROOT / script).exists(), line


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r'(?:\]\(|src=")(?!http)([^)#"]*)#?([^)"]*)', text(page)):
        path = PAGES[page].parent / target if target else PAGES[page]
        assert path.exists(), target
        assert not anchor or anchor in anchors(path), anchor


def test_the_readme_leads_to_every_page():
    assert {page.name for page in ROOT.glob("docs/*.md")} <= set(re.findall(r"\(docs/(.*?\.md)", text("README.md")))


def test_every_setting_is_documented():
    assert [name for name, field in Settings.model_fields.items() if not field.description] == []
