"""The source that a checkpoint carries, for `trust_remote_code=True` where the package is not installed.

Transformers follows imports between sibling files only. So `inputs/text.py` is saved as `inputs_text.py`, with its
relative imports rewritten. Files that are flat already come out as they are.
"""

import re
from pathlib import Path

AUTO_MAP = {
    "AutoConfig": "configuration.InvRatConfig",
    "AutoModel": "modeling.InvRatModel",
    "AutoModelForSequenceClassification": "modeling.InvRatModel",
}
_HERE = Path(__file__).parent
_RELATIVE_IMPORT = re.compile(r"^from (\.+)([\w.]+) import", re.MULTILINE)


def flat_sources() -> dict[str, bytes]:
    """The model, the pipeline and all that they import, by file name."""
    sources: dict[str, bytes] = {}
    # A model that was itself loaded as remote code has its pipeline only if that was loaded too.
    waiting = [path for name in ("modeling.py", "pipeline.py") if (path := _HERE / name).exists()]

    def flatten_import(found: re.Match[str]) -> str:
        waiting.append(path.parents[len(found[1]) - 1].joinpath(*found[2].split(".")).with_suffix(".py"))
        return f"from .{_flat_name(waiting[-1]).removesuffix('.py')} import"

    while waiting:
        if _flat_name(path := waiting.pop()) not in sources:
            sources[_flat_name(path)] = _RELATIVE_IMPORT.sub(flatten_import, path.read_text(encoding="utf-8")).encode()
    return sources


def _flat_name(path: Path) -> str:
    return "_".join(path.relative_to(_HERE).parts) if path.is_relative_to(_HERE) else path.name
