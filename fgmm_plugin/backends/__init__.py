"""Back-ends: what turns frames into speaker models, and models into scores."""

from ..mixture.precision import full_precision
from .check import check_backend
from .comparers import PLDA, Cosine
from .contract import Backend, TrainingSet
from .embedding import EmbeddingBackend
from .encoders import Encoder, FunctionEncoder, Resemblyzer
from .ivector import IVector
from .mixture import MixtureBackend
from .networks import PretrainedNetwork, TrainedNetwork
from .session import SessionBackend
from .type2 import Type2Backend

__all__ = [
    "PLDA",
    "Backend",
    "Cosine",
    "EmbeddingBackend",
    "Encoder",
    "FunctionEncoder",
    "IVector",
    "MixtureBackend",
    "PretrainedNetwork",
    "Resemblyzer",
    "SessionBackend",
    "TrainedNetwork",
    "TrainingSet",
    "Type2Backend",
    "check_backend",
    "full_precision",
]
