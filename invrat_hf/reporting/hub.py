"""Put a saved model on the Hub. Only what is named here goes: a folder may also hold texts, predictions and pickles."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from huggingface_hub import CommitOperationAdd, HfApi, get_token
from huggingface_hub.utils import validate_repo_id

from ..errors import InvRatError
from ..model.configuration import InvRatConfig
from ..model.pipeline import TASK, RationaleExtractionPipeline
from ..model.saving import AUTO_MAP, announce_upload, flat_sources
from .card import for_the_hub

CARD = "README.md"
RESULTS = "all_results.json"
UPLOADED = ("model.safetensors", "tokenizer.json", "tokenizer_config.json", RESULTS)
# With this in a local checkpoint, the pipeline would demand trust_remote_code even with the package imported.
PIPELINES = {TASK: {"impl": f"pipeline.{RationaleExtractionPipeline.__name__}", "pt": ["AutoModel"], "type": "text"}}


def repository_name(args: Any) -> str:
    return args.hub_model_id or Path(args.output_dir).absolute().name


def require_access(repository: str, token: str | None = None) -> None:
    try:
        validate_repo_id(repository)
    except ValueError as error:
        raise InvRatError(f"A Hub repository is named OWNER/NAME. {error}") from error
    if not (token or get_token()):
        raise InvRatError("Pushing needs a token. Run `hf auth login`, or set HF_TOKEN.")


def open_repository(repository: str, token: str | None = None, private: bool | None = None) -> str:
    """Create it if need be, and return its full name."""
    require_access(repository, token)
    try:
        return HfApi(token=token).create_repo(repository, private=private, exist_ok=True).repo_id
    except Exception as error:  # the client raises its HTTP library's errors as well as its own
        raise InvRatError(
            f"Could not open {repository} on the Hub. Check the connection, and that the token may write. ({error})"
        ) from error


def push_model(
    folder: str | Path, repository: str, token: str | None = None, also: Sequence[str] = (), **commit: Any
) -> Any:
    """Upload in one commit, so a failure leaves the repository as it was. `also` names more files to send."""
    folder = Path(folder)
    if missing := [
        name for name in also if not (folder / name).is_file() or ".." in Path(name).parts or Path(name).is_absolute()
    ]:
        raise InvRatError(f"{missing[0]} is not a file in {folder}. Name files by their place within it.")
    config = json.loads((folder / "config.json").read_text(encoding="utf-8"))
    announce_upload(InvRatConfig.from_dict(dict(config)))
    contents: dict[str, Path | bytes] = {name: folder / name for name in (*UPLOADED, *also) if (folder / name).exists()}
    contents |= flat_sources()
    contents["config.json"] = json.dumps(
        config | {"auto_map": AUTO_MAP, "custom_pipelines": PIPELINES}, indent=2
    ).encode()
    if (folder / CARD).exists():
        contents[CARD] = for_the_hub((folder / CARD).read_text(encoding="utf-8"), repository).encode()
    commit["commit_message"] = commit.get("commit_message") or "Upload the model"
    try:
        operations = [CommitOperationAdd(name, content) for name, content in contents.items()]
        return HfApi(token=token).create_commit(repository, operations, **commit)
    except Exception as error:
        raise InvRatError(
            f"The upload to {repository} failed ({error}). Nothing is lost: repeat it with `push()`."
        ) from error
