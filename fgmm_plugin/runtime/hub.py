"""Published models, which a user names either by a folder or by their name on Hugging Face."""

from collections.abc import Sequence
from pathlib import Path

from ..errors import InputError

TIMEOUT_SECONDS = 10


def check_hub_name(source: str, needed: Sequence[str]) -> None:
    """For a source that is not a folder with the `needed` files. Refuses it unless it can be a name on the hub."""
    folder = Path(source).expanduser()
    looks_like_hub_name = source.count("/") == 1 and not source.startswith(("/", ".", "~"))
    if folder.exists() or not looks_like_hub_name:
        raise InputError(f"{folder}: not a folder that holds {' and '.join(needed)}")


def cached_file(name: str, file_name: str) -> Path | None:
    """A model's file, if it is in the hub's cache. That needs no network."""
    import huggingface_hub as hub

    try:
        cached = hub.try_to_load_from_cache(name, file_name)
    except (ValueError, OSError):
        return None  # not a valid name, or no usable cache; `download` then says what to do
    return Path(cached) if isinstance(cached, str) else None


def download(name: str, file_name: str, needed: Sequence[str]) -> Path:
    """One of a model's files. `needed` are all those that the user must fetch by hand if this fails."""
    import huggingface_hub as hub

    try:
        # Asked once first, since the download itself retries for a long time when there is no network.
        hub.get_hf_file_metadata(hub.hf_hub_url(name, file_name), timeout=TIMEOUT_SECONDS)
        return Path(hub.hf_hub_download(name, file_name))
    except Exception as error:  # the client's errors have no common base
        raise InputError(
            f"could not download {name} ({type(error).__name__}). Put its {' and '.join(needed)}, from "
            f"https://huggingface.co/{name}, in a folder and pass --source FOLDER"
        ) from None
