"""The examples of the README and the manual run, and their links lead somewhere.

A page's `python` blocks make one script, train.py. Its `sh` blocks run after that, in the same
folder, and print its `text` blocks. Commands that install or download are indented instead.
"""

import os
import platform
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]
# These change their process for good: its ops, its device, or its ranks. The others share one.
ALONE = [ROOT / "docs" / name for name in ("extending.md", "xla.md", "serving.md")]
PROCESSES = [[page for page in PAGES if page not in ALONE], *([page] for page in ALONE)]
EACH_SCRIPT = """
import contextlib, pathlib, runpy, paddle
for script in sorted(pathlib.Path.cwd().glob("*/train.py")):
    with contextlib.chdir(script.parent), paddle.utils.unique_name.guard():
        runpy.run_path(str(script), run_name="__main__")
    assert paddle.in_dynamic_mode(), script
"""

# These tests have no GPU, so one of JAX's CPU devices stands in.
STAND_IN = """
import os, jax
from sampan.runtime import gpus
gpus.find = lambda found=gpus.Found(jax.devices("cpu")[1:2], os.getpid()): found
"""


USE_OF_THE_OP = """
import sampan as paddle
x = paddle.to_tensor([1.0, -2.0], stop_gradient=False)
for engine in "xla", "onnxruntime", "native":
    cube = paddle.jit.to_static(lambda x: paddle.cube(x), backend=engine)
    assert cube(x).tolist() == [1, -8] and paddle.grad(cube(x).sum(), x)[0].tolist() == [3, 12]
    assert [graph.backend for graph in paddle.jit.report(cube).graphs] == [engine]
paddle.jit.save(cube, "cube", [x])
assert paddle.jit.load("cube")(x).tolist() == [1, -8]
"""


# What a page's examples take for granted.
PRELUDES = {
    "xla.md": STAND_IN,
    "performance.md": """
import paddle
images, labels = paddle.rand([2, 8, 8])
step = paddle.jit.to_static(lambda x, y: (x @ y).mean())
""",
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def examples(page):
    """`make toolkits` runs the example of its own page."""
    return blocks(page, "python" if page.name == "toolkits.md" else "py(?:thon)?")


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def plain(text):
    """Drop what may differ between runs: spaces, numbered names and registers."""
    return re.sub(r"\(%\w+,%\w+|(?<=[a-z_])\d+|return \d+", "", " ".join(text.split()))


def assert_shown(page, output):
    """Each `text` block of the page is in the output, with anything in the place of a `...`."""
    for block in blocks(page, "text"):
        parts = (re.escape(plain(part)) for part in block.split("..."))
        assert re.search(".*".join(parts), plain(output)), (block, output)


def shell(commands, folder, **settings):
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    settings = os.environ | settings | {"PATH": path}
    return subprocess.check_output(["bash", "-ec", commands], cwd=folder, env=settings, text=True)


def write_script(page, folder):
    folder.mkdir(exist_ok=True)
    (folder / "train.py").write_text(PRELUDES.get(page.name, "") + "\n".join(examples(page)))


@pytest.mark.parametrize("pages", PROCESSES, ids=lambda pages: pages[0].name)
def test_examples_run(pages, tmp_path):
    for page in pages:
        write_script(page, tmp_path / page.stem)
    (tmp_path / "each.py").write_text(EACH_SCRIPT)
    shell("sampan run each.py", tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "sh")], ids=lambda page: page.name)
def test_commands_run_and_print_what_is_shown(page, tmp_path):
    write_script(page, tmp_path)
    assert_shown(page, shell("".join(["sampan run train.py\n", *blocks(page, "sh")]), tmp_path))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_block_is_of_a_kind_that_is_checked(page):
    kinds = set(re.findall(r"^```(.*)", page.read_text(), re.MULTILINE)[::2]) - {
        "py",
        "python",
        "sh",
    }
    special = {"architecture.md": {"text"}, "extending.md": {"diff"}}
    assert kinds <= special.get(page.name, {"text"} if blocks(page, "sh") else set())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_install_lines_and_targets_exist(page):
    text, project = (
        page.read_text(),
        tomllib.loads((ROOT / "pyproject.toml").read_text())["project"],
    )
    for wanted in re.findall(r"pip install ([^`#\n]*)", text):
        assert "sampan" not in wanted, "Sampan is on no package index"
        assert set(re.findall(r"\.\[(\w+)", wanted)) <= project["optional-dependencies"].keys()
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    assert set(re.findall(r"(?:^    |`)make ([\w-]+)", text, re.MULTILINE)) <= set(targets)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for name, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", prose(page)):
        target = page.parent / name if name else page
        assert target.exists() and (not heading or heading in anchors(target)), (name, heading)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the page shows AVX2")
def test_the_stages_of_the_architecture_page_are_real(tmp_path):
    page = ROOT / "docs/architecture.md"
    (tmp_path / "gate.py").write_text(examples(page)[0])
    settings = {"SAMPAN_MAX_ISA": "avx2", "SAMPAN_BACKEND": "native"}
    assert len(blocks(page, "text")) == 6
    assert_shown(page, shell("sampan explain --stages gate.py", tmp_path, **settings))


def edits_for_an_op():
    """Yield each file of the page's diffs, with some of its lines before and after the edit."""
    for hunk in re.split("^--- ", "".join(blocks(ROOT / "docs/extending.md", "diff")), flags=re.M)[
        1:
    ]:
        name, *lines = hunk.splitlines(keepends=True)
        before = "".join(line[1:] for line in lines if line[0] != "+")
        yield name.strip(), "\n" + before, "\n" + "".join(line[1:] for line in lines)


def test_each_edit_for_an_op_has_one_place():
    assert {(ROOT / name).read_text().count(before) for name, before, _ in edits_for_an_op()} == {1}


@pytest.mark.slow
def test_the_edits_for_an_op_are_all_that_it_takes(tmp_path):
    for name in ("src", "tests", "docs"):
        shutil.copytree(ROOT / name, tmp_path / name)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    for name, before, after in edits_for_an_op():
        # A reader may have made the edits already.
        if after not in (text := (tmp_path / name).read_text()):
            (tmp_path / name).write_text(text.replace(before, after))

    def run(*arguments):
        settings = os.environ | {"PYTHONPATH": str(tmp_path / "src")}
        subprocess.run([sys.executable, *arguments], cwd=tmp_path, env=settings, check=True)

    run("-c", USE_OF_THE_OP)
    tables = ["compiler/backends/test_ops.py", "compiler/backends/native/test_table.py", "surface"]
    tables += ["tensor/test_numerics.py", "tensor/test_methods.py"]
    chosen = "cube or corners or activations or primitive or covers or page or method"
    run("-m", "pytest", "-q", "-k", chosen, *(f"tests/{name}" for name in tables))
    run("-m", "ruff", "check", *{name for name, _, _ in edits_for_an_op()})
