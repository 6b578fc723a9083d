"""The manual's examples run, its links lead somewhere, and its reference is current."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import lanewise as lw
from tools import reference

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NEEDS_GPU = re.compile(r"\bcupy\b|\.cuda\(|[\"']cuda[\"':]")


def python_blocks(page):
    """Each block, padded so that its line numbers are the page's."""
    text = page.read_text()
    found = re.finditer(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    return ["\n" * text.count("\n", 0, block.start(1)) + block[1] for block in found]


def has_gpu():
    tool = shutil.which("nvidia-smi")
    return bool(tool) and subprocess.run([tool, "-L"], capture_output=True).returncode == 0


@pytest.mark.parametrize("page", list(filter(python_blocks, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    threads = lw.get_num_threads()
    request.addfinalizer(lambda: lw.set_num_threads(threads))
    names, skipped = {"__name__": "example"}, 0
    for block in python_blocks(page):
        if NEEDS_GPU.search(block) and not has_gpu():
            compile(block, page, "exec")
            skipped += 1
        else:
            exec(compile(block, page, "exec"), names)
    if skipped:
        pytest.skip(f"{skipped} of its examples need a GPU; the others ran")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for target in re.findall(r"\]\((?!\w+:)([^)#]+)", prose):
        assert (page.parent / target).exists(), target


def test_the_reference_is_current():
    assert reference.PAGE.read_text() == reference.page(), "run `python -m tools.reference`"


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_readme_example_runs_once_installed(source, tmp_path):
    """Outside the checkout, with no compiler on the path and a home that must stay empty."""
    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    if source == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT], check=True)
        (requirement,) = tmp_path.glob("lanewise-*-py3-none-any.whl")
    elif (ROOT / ".git").exists() and shutil.which("git"):
        requirement = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("this is not a git checkout")
    site, home = tmp_path / "site", tmp_path / "home"
    subprocess.run([*pip, "install", "--no-deps", "--target", site, requirement], check=True)
    home.mkdir(mode=0o500)

    example = python_blocks(ROOT / "README.md")[0]
    check = f"import lanewise; assert lanewise.__file__.startswith({str(site)!r})"
    environment = {"HOME": str(home), "TMPDIR": str(home), "PATH": "", "PYTHONPATH": str(site)}
    subprocess.run([sys.executable, "-c", example + check], env=environment, cwd=home, check=True)
    assert (site / "lanewise" / "py.typed").exists()
    assert not list(home.iterdir())
