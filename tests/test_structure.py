import ast
import re
import subprocess
import sys
from dataclasses import fields
from graphlib import TopologicalSorter
from itertools import chain

import pytest
from helpers import ROOT

from invrat_hf import InvRatTrainingArguments
from invrat_hf.data.layouts import LAYOUTS
from invrat_hf.evaluation.parts import PARTS
from invrat_hf.model.from_encoder import STARTS
from invrat_hf.model.inputs.kinds import KINDS
from invrat_hf.model.modeling import NETWORKS
from invrat_hf.options import GROUPS
from invrat_hf.reporting.card import SNIPPETS
from invrat_hf.reporting.page_answers import VIEWS

PACKAGE = ROOT / "invrat_hf"
ROOMS = re.findall(r"^\| `(\w+)(?:/|\.py)` \|", (ROOT / "docs/reference.md").read_text("utf-8"), re.MULTILINE)
TREES = {
    path.relative_to(PACKAGE).with_suffix("").parts: ast.parse(path.read_text(encoding="utf-8"))
    for path in PACKAGE.rglob("*.py")
    if path.parent != PACKAGE or not path.name.startswith("__")
}
IMPORTS = {
    module: {
        (*module[: -node.level], *node.module.split("."))
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom) and node.level and node.module
    }
    for module, tree in TREES.items()
}


def strings(tree):
    return [node.value for node in ast.walk(tree) if isinstance(node, ast.Constant) and isinstance(node.value, str)]


def test_imports_run_one_way_through_the_rooms_of_the_docs():
    assert {module[0] for module in TREES} == set(ROOMS)
    pairs = [(module, other) for module, imported in IMPORTS.items() for other in imported]
    assert [pair for pair in pairs if ROOMS.index(pair[1][0]) > ROOMS.index(pair[0][0])] == []
    TopologicalSorter(IMPORTS).prepare()  # a cycle would raise


def test_the_tests_have_the_same_rooms():
    folders = {path.parent.name for path in (ROOT / "tests").glob("*/test_*.py")}
    assert folders == set(ROOMS) - {"errors", "options"}


def test_the_data_knows_no_network():
    used = {other[:2] for module, imported in IMPORTS.items() if module[0] == "data" for other in imported}
    assert {other for other in used if other[0] not in ("data", "cues", "errors", "options")} == {("model", "inputs")}


def test_no_code_compares_the_name_of_a_kind_of_input():
    comparisons = [
        (module, ast.unparse(node))
        for module, tree in TREES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Compare) and re.search(r"\bkind(\.name)?$", ast.unparse(node.left))
    ]
    assert [found for found in comparisons if re.search("text|table|image", found[1], re.IGNORECASE)] == []


@pytest.mark.parametrize("table", [PARTS, SNIPPETS, VIEWS])
def test_what_a_room_keeps_for_each_kind_of_input_has_them_all(table):
    assert set(table) == set(KINDS)


def test_every_variant_has_a_layout_a_start_and_networks():
    assert set(LAYOUTS) == set(STARTS) == set(NETWORKS)


def test_fitting_knows_no_model_no_dataset_and_no_trainer():
    fitting = [module for module in TREES if module[0] == "fitting"]
    assert {other[0] for module in fitting for other in IMPORTS[module]} <= {"fitting", "cues", "errors"}
    libraries = set()
    for node in chain.from_iterable(ast.walk(TREES[module]) for module in fitting):
        if isinstance(node, ast.Import):
            libraries |= {alias.name.partition(".")[0] for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and not node.level:
            libraries.add(node.module.partition(".")[0])
    assert "numpy" in libraries
    assert not libraries & {"invrat_hf", "datasets", "transformers", "accelerate"}


def test_the_library_names_keywords_and_no_flags():
    speaks_of_the_shell = re.compile(r"--json|^--(train_file|output_dir)$|`invrat \w+ --")
    found = [
        (module, text)
        for module, tree in TREES.items()
        if module[0] not in ("cli", "benchmarking") and module != ("reporting", "terminal")
        for text in strings(tree)
        if re.search(r"(^|\s)--[a-z]", text) and not speaks_of_the_shell.search(text)
    ]
    assert found == []


def test_the_keywords_that_errors_name_exist():
    known = {field.name for group in (*chain(*GROUPS.values()), InvRatTrainingArguments) for field in fields(group)}
    named = {
        name
        for module, tree in TREES.items()
        if module[:2] != ("data", "corpora")  # which have settings of their own
        for node in ast.walk(tree)
        if isinstance(node, ast.Raise) and "InvRatError" in ast.unparse(node)
        for text in strings(node)
        for name in re.findall(r"`([a-z_]+)(?:=[^`]+)?`", text)
    }
    assert named - known == {"markers"}


def test_importing_the_package_leaves_out_what_only_studies_need():
    script = "import sys, invrat_hf.cli; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "invrat_hf.training.trainer" in loaded
    assert not re.search(r"invrat_hf\.(benchmarking|data\.corpora)|\bonnxruntime\b", loaded)
