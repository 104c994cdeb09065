"""The part of the trainer that saves, resumes, describes and uploads a model."""

import json
import logging
import os
import shutil
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from huggingface_hub import HfApi
from transformers import Trainer
from transformers.trainer_utils import HubStrategy

from ..model.saving import require_free_names, staged
from ..reporting.card import model_card, with_model_id, with_numbered_environments
from ..reporting.hub import CARD, RESULTS, open_repository, push_model, repository_name
from .callbacks import require_finite
from .checkpoints import (
    ORIGIN,
    STATE,
    checkpoint_in,
    checkpoints_in,
    require_own_card,
    require_same_origin,
    require_this_format,
    signed,
    writing_to,
)

logger = logging.getLogger(__name__)


class SharingTrainer(Trainer, ABC):
    hub_model_id: str | None

    @abstractmethod
    def results(self) -> dict[str, Any]:
        """What the card and `all_results.json` say of the model as it is now."""

    @property
    @abstractmethod
    def origin(self) -> dict[str, Any]:
        """See `origin_of`."""

    def checkpoint_to_resume(self, wanted: str | bool | None, takes_steps: bool) -> str | None:
        """Return the checkpoint of this same run. A model that is solved makes none, and just starts again."""
        folder = self.args.output_dir if wanted is True else wanted
        if not folder or not (takes_steps or checkpoints_in(folder) or Path(folder, STATE).exists()):
            return None
        checkpoint = checkpoint_in(folder)
        require_this_format(checkpoint)
        require_same_origin(checkpoint, self.origin)
        return checkpoint

    def _save_checkpoint(self, *arguments: Any, **options: Any) -> None:
        require_finite(self.model)
        folder = Path(self.args.output_dir, f"checkpoint-{self.state.global_step}")
        try:
            with writing_to(self.args.output_dir):
                super()._save_checkpoint(*arguments, **options)
        except BaseException:
            if not (folder / STATE).exists():
                shutil.rmtree(folder, ignore_errors=True)  # to give back its room
            raise

    def _save(self, output_dir: str | None = None, state_dict: Any = None) -> None:
        if not self.args.should_save:
            return
        with writing_to(self.args.output_dir):
            Path(output_dir := output_dir or self.args.output_dir).mkdir(parents=True, exist_ok=True)
            with staged(output_dir) as folder:
                super()._save(str(folder), state_dict)
                (folder / "training_args.bin").unlink(missing_ok=True)  # a pickle, with paths and the Hub's token
                (folder / ORIGIN).write_text(json.dumps(self.origin, indent=2) + "\n")
                require_free_names(output_dir, [file.name for file in folder.iterdir()])

    def create_model_card(self, model_name: str | None = None, dataset: Any = None, **metadata: Any) -> None:
        """Write the card and the results. `metadata` are fields of the card's header, such as `license`."""
        results, folder = self.results(), Path(self.args.output_dir)
        if self.args.should_save:
            if (folder / RESULTS).exists():
                results = json.loads((folder / RESULTS).read_text()) | with_numbered_environments(results)
            name = model_name or self.hub_model_id or folder.absolute().name
            write_results(folder, name, self.model.config, results, **{"datasets": dataset} | metadata)

    def init_hf_repo(self, token: str | None = None, private: bool | None = None) -> None:
        if self.is_world_process_zero():
            args = self.args
            self.hub_model_id = open_repository(
                repository_name(args), token or args.hub_token, args.hub_private_repo if private is None else private
            )

    def push_to_hub(
        self,
        commit_message: str | None = None,
        blocking: bool = True,
        token: str | None = None,
        revision: str | None = None,
        private: bool | None = None,
        also: tuple[str, ...] = (),
        **metadata: Any,
    ) -> Any:
        """Upload the weights, tokenizer, code, results and card; and of `output_dir`'s other files, `also`."""
        self.callback_handler.on_push_begin(self.args, self.state, self.control)
        self.save_model(_internal_call=True)  # first, so that no failure below loses the model
        if self.hub_model_id is None:
            self.init_hf_repo(token, private)
        self.create_model_card(**metadata)
        if not (self.hub_model_id and self.is_world_process_zero()):
            return None
        commit = {"commit_message": commit_message, "revision": revision or self.args.hub_revision}
        token = token or self.args.hub_token
        return push_model(self.args.output_dir, self.hub_model_id, token, also, run_as_future=not blocking, **commit)

    def _push_from_checkpoint(self, checkpoint_folder: str) -> None:
        # Upstream would upload all of `output_dir`.
        args, name = self.args, Path(checkpoint_folder).name
        if args.hub_strategy == HubStrategy.END or not (self.hub_model_id and self.is_world_process_zero()):
            return
        commit = {
            "commit_message": f"Training in progress, step {self.state.global_step}",
            "revision": args.hub_revision,
        }
        try:
            push_model(checkpoint_folder, self.hub_model_id, args.hub_token, **commit)
            if args.hub_strategy != HubStrategy.EVERY_SAVE:  # the other two ask for the optimizer's pickles
                HfApi(token=args.hub_token).upload_folder(
                    repo_id=self.hub_model_id,
                    folder_path=checkpoint_folder,
                    path_in_repo="last-checkpoint" if args.hub_strategy == HubStrategy.CHECKPOINT else name,
                    **commit,
                )
        except Exception as error:  # the client raises its HTTP library's errors as well as its own
            logger.warning(f"Could not upload {name}, and training goes on: {error}")


def write_results(folder: Path, name: str, config: Any, results: dict[str, Any], **metadata: Any) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    require_own_card(folder)
    results = with_numbered_environments(results)
    card = with_model_id(model_card(name, config, results, **metadata), _as_seen_from_here(folder))
    with writing_to(folder), staged(folder) as staging:
        (staging / RESULTS).write_text(json.dumps(results, indent=2) + "\n")
        (staging / CARD).write_text(signed(card), encoding="utf-8")


def _as_seen_from_here(folder: Path) -> str:
    """Return a path that the card's code can load, and that does not spell out the user's home."""
    return os.path.relpath(folder) if folder.absolute().drive == Path.cwd().drive else str(folder)
