"""Self-supervised speech networks through the transformers library: from a folder, the hub, or stored sizes."""

import importlib.util
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch.nn.utils import parametrize

from ..errors import InputError, check_choice, gist
from ..runtime import hub
from ..runtime.files import file_digest, read_text

CONFIG = "config.json"
WEIGHTS = "model.safetensors"
MODEL_TYPES = ("wav2vec2", "wavlm", "hubert")
# All that is taken from a configuration. Some of its other keys make transformers fetch and run code.
ARCHITECTURE_KEYS = (
    "adapter_attn_dim",
    "conv_bias",
    "conv_dim",
    "conv_kernel",
    "conv_pos_batch_norm",
    "conv_stride",
    "do_stable_layer_norm",
    "feat_extract_activation",
    "feat_extract_norm",
    "feat_proj_layer_norm",
    "hidden_act",
    "hidden_size",
    "intermediate_size",
    "layer_norm_eps",
    "max_bucket_distance",
    "model_type",
    "num_attention_heads",
    "num_buckets",
    "num_conv_pos_embedding_groups",
    "num_conv_pos_embeddings",
)

Architecture = dict[str, Any]


def require_transformers() -> None:
    """Without importing it, which takes seconds."""
    if importlib.util.find_spec("transformers") is None:
        raise InputError("wav2vec2 needs the transformers package: pip install transformers")


def fetch_network(source: str, n_layers: int) -> tuple[torch.nn.Module, Architecture]:
    """The first `n_layers` transformer layers of a model, and all before them. Only safetensors weights are read."""
    import transformers

    configuration_file, weights_source = _locate(source)
    try:
        stated = json.loads(read_text(configuration_file))
        configuration = _configuration(stated, n_layers)
        if n_layers > stated["num_hidden_layers"]:
            raise InputError(f"it has {stated['num_hidden_layers']} layers, so there is no layer {n_layers}")
        with _quietly():
            network, loading = transformers.AutoModel.from_pretrained(
                weights_source,
                config=configuration,
                use_safetensors=True,
                dtype=torch.float32,
                output_loading_info=True,
            )
    except Exception as error:  # the loader's errors have no common base
        raise InputError(f"{source}: cannot be used as an encoder: {gist(error)}") from None
    if loading["missing_keys"]:
        raise InputError(f"{source}: lacks some of its weights, such as {min(loading['missing_keys'])}")
    resolved = configuration.to_dict()
    return _frozen(network), {key: resolved[key] for key in ARCHITECTURE_KEYS if key in resolved}


def empty_network(architecture: Architecture, n_layers: int) -> torch.nn.Module:
    """A network whose weights are yet to be assigned. They take no memory, whatever sizes a file may state."""
    import transformers

    with torch.device("meta"):
        return _frozen(transformers.AutoModel.from_config(_configuration(architecture, n_layers)))


def folder_digests(source: str) -> list[str]:
    """These change with the model in a folder. Empty for a name on the hub."""
    folder = Path(source).expanduser()
    return [file_digest(path) for path in sorted([*folder.glob(CONFIG), *folder.glob("*.safetensors")])]


def _locate(source: str) -> tuple[Path, Path | str]:
    """The model's configuration file, and the folder or the name under which transformers finds its weights."""
    folder = Path(source).expanduser()
    if (folder / CONFIG).is_file():
        if not any(folder.glob("*.safetensors")):
            raise InputError(f"{folder}: has no {WEIGHTS}; pickled weights can run code, so they are not read")
        return folder / CONFIG, folder
    hub.check_hub_name(source, [CONFIG, WEIGHTS])
    cached_weights = hub.cached_file(source, WEIGHTS)
    if cached_weights and cached_weights.with_name(CONFIG).is_file():
        return cached_weights.with_name(CONFIG), cached_weights.parent
    return hub.download(source, CONFIG, [CONFIG, WEIGHTS]), source


def _configuration(stated: Architecture, n_layers: int) -> Any:
    import transformers

    check_choice("model_type", stated.get("model_type"), MODEL_TYPES)
    architecture = {key: stated[key] for key in ARCHITECTURE_KEYS if key in stated}
    # With no masking there is no mask vector, which only training needs and many checkpoints lack.
    return transformers.AutoConfig.for_model(**architecture, num_hidden_layers=n_layers, mask_time_prob=0.0)


def _frozen(network: torch.nn.Module) -> torch.nn.Module:
    # Weight normalisation would compute the same millions of weights again in every call.
    for module in list(network.modules()):
        if parametrize.is_parametrized(module, "weight"):
            parametrize.remove_parametrizations(module, "weight")
    return network.requires_grad_(False).eval()


@contextmanager
def _quietly() -> Iterator[None]:
    """The loader would draw a progress bar, and list each layer that is left out on purpose."""
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    had_bars = logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()
