"""Models by their names on Hugging Face. Without a network, one that is in the hub's own cache still opens."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from huggingface_hub import errors, hf_hub_download, snapshot_download
from huggingface_hub.utils.tqdm import disable_progress_bars

from coralsim.errors import CoralsimError

_SETTINGS = ["*config.json", "tokenizer.json", "special_tokens_map.json", "chat_template.jinja", "*.index.json"]
_NOT_FOUND = 404


def fetch_settings(name: str) -> Path:
    """The folder of its latest revision, with all but the weights."""
    with _explained(name), disable_progress_bars():
        return Path(snapshot_download(name, allow_patterns=_SETTINGS, ignore_patterns="*/*"))


def fetch_weights(name: str, file: str, folder: Path) -> None:
    """Into that folder, if the model has such a file."""
    with _explained(name):
        try:
            hf_hub_download(name, file, revision=folder.name)
        except errors.HfHubHTTPError as error:
            if error.response.status_code != _NOT_FOUND:
                raise


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
        return
    except errors.HFValidationError:
        why = "is no folder, and no name of a model on Hugging Face"
    except errors.GatedRepoError:
        why = "is gated: accept its licence on Hugging Face, and then run `hf auth login`"
    except errors.RepositoryNotFoundError:
        why = "is no folder, and Hugging Face has no such model that you may read"
    except Exception as error:  # Each HTTP library that the hub has used has errors of its own.
        cause = error.__cause__ or error
        if isinstance(cause, errors.HfHubHTTPError):
            trouble = f"refused it with the HTTP status {cause.response.status_code}"
        else:
            trouble = f"cannot be reached over the network: {str(cause).strip()}"
        why = f"is no folder and is not cached, and Hugging Face {trouble}"
    raise CoralsimError(f"{name} {why.splitlines()[0]}")
