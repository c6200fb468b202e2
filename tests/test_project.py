"""The project's own rules: import order, documented names, and examples that run."""

import ast
import inspect
import re
import runpy
import shlex
import sys
from pathlib import Path

import pandas as pd
import pytest
import samples

import viewfuse
from viewfuse.settings import RegularizerSettings, Settings, flatten
from viewfuse.views import KINDS, View

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SOURCE = ROOT / "src/viewfuse"
ORDER = """
regularizers errors files storage cache ownership progress settings runtime checkpoints models
formats data views loading inference evaluation learners report runs workflows studies papers
estimator cli
""".split()


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def modules():
    for path in SOURCE.rglob("*.py"):
        home = path.relative_to(SOURCE).parts[0].removesuffix(".py")
        if not home.startswith("__"):
            yield home, path


def test_a_folder_imports_only_from_those_before_it():
    assert {home for home, _ in modules()} == set(ORDER)
    for home, path in modules():
        for name in imports(path):
            assert not (name[0] == "viewfuse" and name[1] in ORDER[ORDER.index(home) + 1 :]), path
            if home == "regularizers" and name[0] not in {"torch", *sys.stdlib_module_names}:
                assert name[:2] == ["viewfuse", "regularizers"], (path, name)


def branches_on_a_kind(code):
    """Whether it compares a kind with a fixed one, or tests for a view's class."""
    classes = {base.__name__ for kind in KINDS.values() for base in kind.__mro__} & {
        view.__name__ for view in subclasses(View)
    }
    for node in ast.walk(ast.parse(code)):
        text = ast.unparse(node) if isinstance(node, ast.Compare | ast.Call | ast.Match) else ""
        words = set(re.findall(r"\w+", text))
        is_type_test = text.startswith(("isinstance(", "issubclass("))
        is_comparison = isinstance(node, ast.Compare | ast.Match)
        names_a_kind = any(f"'{kind}'" in text for kind in KINDS) or words & classes
        if (is_type_test and words & classes) or (
            is_comparison and "kind" in text and names_a_kind
        ):
            return True
    return False


def subclasses(parent):
    return [each for child in parent.__subclasses__() for each in (child, *subclasses(child))]


def test_nothing_outside_views_branches_on_a_kind_of_view():
    for bad in ("data.kind == 'ring'", "isinstance(v, Images)", "kind in (Table.kind, x)"):
        assert branches_on_a_kind(bad)
    outside = [path for home, path in modules() if home != "views"]
    assert [path for path in outside if branches_on_a_kind(path.read_text(encoding="utf-8"))] == []


@pytest.mark.parametrize("name", viewfuse.__all__)
def test_every_public_name_has_an_example_and_documents_its_parameters(name):
    public = getattr(viewfuse, name)
    assert ">>>" in public.__doc__
    built_by_viewfuse = name in ("InputError", "InputWarning", "Run", "Attachment")
    like_corrreg = re.search("(those|parameters) of `CorrReg`", public.__doc__)
    if not (built_by_viewfuse or like_corrreg):
        parameters = inspect.signature(public).parameters.values()
        named = [p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        assert [name for name in named if not re.search(rf"\b{name}\b", public.__doc__)] == []


def test_every_public_name_and_setting_is_documented():
    manual = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    assert [name for name in viewfuse.__all__ if f"vf.{name}" not in manual] == []
    settings = [*flatten(Settings().model_dump(), "."), *RegularizerSettings.model_fields]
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
    assays = samples.table_folder(tmp_path / "assays", 30)
    blood = pd.read_csv(assays / "lipid.csv").set_axis(["id", "alt", "ast", "bilirubin"], axis=1)
    blood.assign(batch=1).to_csv(assays / "blood.csv", index=False)
    views, labels = samples.blobs(120)
    pd.DataFrame(views[0]).add_prefix("x").assign(label=labels > 0).to_csv("patients.csv")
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
