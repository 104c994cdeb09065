import ast
from graphlib import TopologicalSorter
from pathlib import Path

import invrat_hf

PACKAGE = Path(invrat_hf.__file__).parent
ROOMS = ["flat", "objectives", "data", "evaluation", "reporting", "hub", "training", "benchmarking", "commands"]


def imports():
    """For each module, the package's own that it imports; all as tuples of names."""
    modules = {path.relative_to(PACKAGE).with_suffix("").parts: path for path in PACKAGE.rglob("*.py")}
    return {
        module: {
            (*module[: -node.level], *node.module.split("."))
            for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
            if isinstance(node, ast.ImportFrom) and node.level and node.module
        }
        for module, path in modules.items()
        if module[0] not in ("__init__", "__main__", "cli")
    }


def test_imports_run_one_way():
    def place(module):
        return ROOMS.index(module[0]) if module[0] in ROOMS else 0

    graph = imports()
    assert [(module, other) for module, own in graph.items() for other in own if place(other) > place(module)] == []
    assert len(list(TopologicalSorter(graph).static_order())) > 100  # a cycle would raise


def test_the_data_knows_no_model():
    used = {other[0] for module, own in imports().items() if module[0] == "data" for other in own}
    assert used == {"data", "errors", "image_files", "tokenization"}
