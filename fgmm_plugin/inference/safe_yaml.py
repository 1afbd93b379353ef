"""What a model's YAML may name. Building YAML runs code, and a model may come from anyone."""

import re
from collections.abc import Mapping
from pathlib import Path

from yaml import Node

from ..config.layers import STANDARD, walk
from ..errors import InputError

# None of these writes files or runs other code when it is built.
SAFE_CLASSES = {
    "fgmm_plugin": ["GMM", "FGMM", "T2FGMM", "FCM", "GustafsonKessel"],
    "fgmm_plugin.system": ["System"],
    "fgmm_plugin.scoring": ["Calibration"],
    "fgmm_plugin.backends": [
        "MixtureBackend",
        "Type2Backend",
        "MaskedBackend",
        "SessionBackend",
        "EmbeddingBackend",
        "IVector",
        "TrainedNetwork",
        "PretrainedNetwork",
        "FunctionEncoder",
        "Resemblyzer",
        "Wav2Vec2Backend",
        "SupervectorBackend",
        "ReadyBackend",
        "View",
        "SessionView",
        "CovarianceSupervector",
    ],
    "fgmm_plugin.frontend": [
        "Cepstra",
        "EnergyGate",
        "EnergyZcrVAD",
        "IntervalBands",
        "ModuleFeatures",
        "NoiseMask",
        "RabinerSambur",
        "SileroVAD",
        "ToolkitFeatures",
        "Wav2Vec2Frames",
        "Waveform",
    ],
    "fgmm_plugin.data.conditions": ["ColouredNoise", "Narrowband", "RandomChannel", "Shortened", "Telephone"],
    "speechbrain.lobes.features": ["Fbank", "MFCC"],
    "speechbrain.lobes.models": ["Xvector.Xvector", "ECAPA_TDNN.ECAPA_TDNN"],
}
SAFE_TAGS = (
    {f"!new:{module}.{name}" for module, names in SAFE_CLASSES.items() for name in names}
    | {"!name:torch.nn.LeakyReLU", "!name:torch.nn.ReLU"}
    | {STANDARD + kind for kind in ("map", "seq", "str", "int", "float", "bool", "null")}
)


def check_safe(layer: Mapping[str, Node], source: Path) -> None:
    """Refuse YAML, parsed from the file `source`, that holds anything but plain values and the classes above."""
    for top_node in layer.values():
        for node in walk(top_node):
            if not _is_safe(node):
                raise InputError(
                    f"{source} line {node.start_mark.line + 1}: names something outside fgmm_plugin, which "
                    "could run any code. If you trust the model, pass --trust or trust=True"
                )


def _is_safe(node: Node) -> bool:
    if node.tag not in SAFE_TAGS:
        return False
    # HyperPyYAML reads text in round brackets as a tuple, and parses it again with no limit on its tags.
    is_tuple = isinstance(node.value, str) and node.value.lstrip().startswith("(")
    if is_tuple:
        return re.fullmatch(r"[\d\s().,-]*", node.value) is not None
    return True
