"""Back-ends: what turns frames into speaker models, and models into scores.

    contract.py, training_set.py, check.py     what any back-end does, what it is given, and a test of that
    mixture.py, type2.py, session.py           back-ends with a mixture for each speaker
    masked.py                                  the type-2 back-end for cells with intervals
    embedding.py, comparers.py                 the back-end with a vector for each speaker
    encoders.py, ivector.py, networks.py       where those vectors come from; brain.py trains the networks
    supervector.py, covariances.py             vectors from how speech shifts a UBM's components
    ready.py, view.py, quantised.py            the back-end that ships trained, and its parts
    wav2vec2.py                                vectors from a frozen self-supervised encoder
    ubm.py, subspace.py                        what the mixture back-ends and i-vectors have in common

Shapes are written with T frames, D features, C components, M models, U utterances and embeddings of size E.
"""

from ..mixture.precision import full_precision
from .check import check_backend
from .comparers import PLDA, Cosine
from .contract import Backend
from .covariances import CovarianceSupervector
from .embedding import EmbeddingBackend
from .encoders import Encoder, FunctionEncoder, Resemblyzer
from .ivector import IVector
from .masked import MaskedBackend
from .mixture import MixtureBackend
from .networks import PretrainedNetwork, TrainedNetwork
from .ready import ReadyBackend
from .session import SessionBackend
from .supervector import Supervector, SupervectorBackend
from .training_set import TrainingSet
from .type2 import Type2Backend
from .view import SessionView, View
from .wav2vec2 import Wav2Vec2Backend

__all__ = [
    "PLDA",
    "Backend",
    "Cosine",
    "CovarianceSupervector",
    "EmbeddingBackend",
    "Encoder",
    "FunctionEncoder",
    "IVector",
    "MaskedBackend",
    "MixtureBackend",
    "PretrainedNetwork",
    "ReadyBackend",
    "Resemblyzer",
    "SessionBackend",
    "SessionView",
    "Supervector",
    "SupervectorBackend",
    "TrainedNetwork",
    "TrainingSet",
    "Type2Backend",
    "View",
    "Wav2Vec2Backend",
    "check_backend",
    "full_precision",
]
