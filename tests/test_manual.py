"""The examples of the README and the manual run, and their links lead somewhere."""

import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    (tmp_path / "example.py").write_text("\n".join(examples(page)))
    subprocess.run([sys.executable, "-m", "sampan", "run", "example.py"], cwd=tmp_path, check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for name, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", prose(page)):
        target = page.parent / name if name else page
        assert target.exists() and (not heading or heading in anchors(target)), (name, heading)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the page shows AVX2")
def test_the_stages_of_the_architecture_page_are_real(tmp_path):
    """Only numbered names and registers may differ."""

    def plain(text):
        return re.sub(r"\(%\w+,%\w+|(?<=[a-z_])\d+|return \d+", "", " ".join(text.split()))

    page = ROOT / "docs/architecture.md"
    (tmp_path / "gate.py").write_text(examples(page)[0])
    command = [sys.executable, "-m", "sampan", "explain", "--stages", "gate.py"]
    settings = os.environ | {"SAMPAN_MAX_ISA": "avx2", "SAMPAN_BACKEND": "native"}
    shown = plain(subprocess.check_output(command, cwd=tmp_path, env=settings, text=True))
    blocks = re.findall(r"^```text\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    assert len(blocks) == 6
    for block in blocks:
        parts = (re.escape(plain(part)) for part in block.split("..."))
        assert re.search(".*".join(parts), shown), block
