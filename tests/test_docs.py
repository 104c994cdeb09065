import re
from pathlib import Path

import pytest
from helpers import reviews

from invrat_hf.objectives import OBJECTIVES

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("pages", [("docs/training.md", "docs/explaining.md", "README.md"), ("docs/extending.md",)])
def test_the_python_in_the_docs_runs(pages, tmp_path, monkeypatch):
    """Each group of pages runs in order, in a folder that has the reviews.csv they speak of."""
    monkeypatch.chdir(tmp_path)
    reviews().rename_column("env", "site").to_csv("reviews.csv")
    objectives = dict(OBJECTIVES)
    try:
        for page in pages:
            blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)
            assert blocks
            exec("\n".join(blocks), {"__name__": __name__})
    finally:
        OBJECTIVES.clear()
        OBJECTIVES.update(objectives)
    assert Path("model/model.safetensors").exists()
