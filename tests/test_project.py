"""The project's own rules: import order, documented names, and examples that run."""

import ast
import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest
import samples

import viewfuse
from viewfuse.config import Config, RegularizerOptions, flatten

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
ORDER = [
    "regularizers",
    "models",
    "views",
    "data",
    "report",
    "training",
    "studies",
    "estimator",
    "cli",
]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def test_a_folder_imports_only_from_those_before_it():
    for path in (ROOT / "src/viewfuse").rglob("*.py"):
        home = path.relative_to(ROOT / "src/viewfuse").parts[0].removesuffix(".py")
        later = ORDER[ORDER.index(home) + 1 :] if home in ORDER else ORDER * (home[0] != "_")
        for name in imports(path):
            assert not (name[0] == "viewfuse" and name[1] in later), (path, name)
            if home == "regularizers" and name[0] not in {"torch", *sys.stdlib_module_names}:
                assert name[:2] == ["viewfuse", "regularizers"], (path, name)


def test_every_public_name_and_setting_is_documented():
    manual = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    assert [name for name in viewfuse.__all__ if f"vf.{name}" not in manual] == []
    settings = [*flatten(Config().model_dump(), "."), *RegularizerOptions.model_fields]
    assert [key for key in settings if f"`{key}`" not in manual] == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "path", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.stem
)
def test_example_learns(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert runpy.run_path(str(path))["accuracy"] > 0.8


@pytest.mark.slow
@pytest.mark.pretrained
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_manuals_examples_run(page, tmp_path, cli):
    """Python blocks and the viewfuse commands in sh blocks run; console blocks are long jobs."""
    samples.photos(tmp_path / "photos", 12)
    samples.table_folder(tmp_path / "assays", 30)
    samples.meshes(tmp_path / "meshes", 12)
    names, text = {}, page.read_text(encoding="utf-8")
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        if language == "python":
            exec(code, names)
        elif language == "toml":
            cli("inspect", "assays", "--config", samples.write(tmp_path / "settings.toml", code))
        for line in code.splitlines() if language == "sh" else []:
            if line.startswith("viewfuse "):
                cli(*shlex.split(line, comments=True)[1:])
    links = [link.partition("#")[0] for link in re.findall(r"\]\((?!http)(.*?)\)", text)]
    assert [link for link in links if not (page.parent / link).exists()] == []
