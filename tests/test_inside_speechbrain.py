"""SpeechBrain's interfaces on our models, and its modules as our front ends."""

import numpy as np
import pytest
import torch
from helpers import ROOT, results, say, scores, write
from hyperpyyaml import load_hyperpyyaml
from speechbrain.lobes import features as lobes
from speechbrain.processing.features import STFT
from speechbrain.utils.checkpoints import Checkpointer
from speechbrain.utils.data_utils import batch_pad_right
from speechbrain.utils.fetching import FetchConfig, FetchFrom, FetchSource, LocalStrategy

from fgmm_plugin import GMM, EmbeddingModel, InputError, SpeakerRecognizer
from fgmm_plugin.backends import EmbeddingBackend, IVector, SupervectorBackend, TrainingSet
from fgmm_plugin.frontend.modules import ModuleFeatures, as_extractor

UTTERANCES = [torch.from_numpy(say(voice, seconds)) for voice, seconds in [(0, 3), (1, 1), (0, 2)]]


def padded(rows):
    """With noise for padding, which would show if it were read."""
    batch, lengths = batch_pad_right(rows)
    for row, original in zip(batch, rows, strict=True):
        row[len(original) :].normal_(generator=torch.Generator().manual_seed(0))
    return batch, lengths


@pytest.fixture(scope="module")
def ready():
    return SpeakerRecognizer.ready()


@pytest.mark.parametrize("backend", ["ready", "gmm", "t2_um", "fcm", "best"])
def test_encode_batch_ignores_padding_and_tells_voices_apart(ready, trained, backend):
    recognizer = ready if backend == "ready" else SpeakerRecognizer.from_hparams(trained(backend) / "model")
    vectors = recognizer.encode_batch(*padded(UTTERANCES))
    assert vectors.shape[:2] == (3, 1)
    assert torch.equal(vectors[1:2], recognizer.encode_batch(UTTERANCES[1]))
    first, other, again = torch.nn.functional.normalize(vectors[:, 0])
    assert first @ again > first @ other + 0.1


def test_verify_batch_is_verify_files_for_each_pair(ready):
    wavs, lengths = padded(UTTERANCES[1:])
    expected = [ready.verify_files(UTTERANCES[0], other) for other in UTTERANCES[1:]]
    score, decision = ready.verify_batch(UTTERANCES[0].expand(2, -1), wavs, None, lengths)
    assert score.tolist() == [pair.score.tolist() for pair in expected]
    assert decision.tolist() == [pair.decision.tolist() for pair in expected]
    between = ready.verify_batch(wavs, UTTERANCES[0], lengths, threshold=float(score.mean()))
    assert between.decision.tolist() == [[False], [True]]
    assert not between


def test_lengths_in_samples_and_unequal_batches_are_refused(ready):
    wavs, lengths = padded(UTTERANCES)
    for wrong in (lengths * wavs.shape[1], lengths[:2], lengths * torch.nan):
        with pytest.raises(InputError, match="shares of the longest"):
            ready.encode_batch(wavs, wrong)
    with pytest.raises(InputError, match="3 and 2"):
        ready.verify_batch(wavs, wavs[:2])


def test_from_hparams_takes_speechbrains_arguments(model, tmp_path):
    options = {"savedir": tmp_path / "unused", "local_strategy": LocalStrategy.COPY, "fetch_config": FetchConfig()}
    options |= {"overrides": {"other": 1}, "overrides_must_match": False, "run_opts": {"device": "cpu"}}
    assert "voice00" in SpeakerRecognizer.from_hparams(str(model), "hyperparams.yaml", **options).speakers
    assert SpeakerRecognizer.from_hparams(FetchSource(FetchFrom.LOCAL, model), download_only=True) is None
    for overrides in ("system: {score_norm: z}", {"other": 1}):
        with pytest.raises(InputError, match="cannot override"):
            SpeakerRecognizer.from_hparams(model, overrides=overrides)


def test_a_model_from_the_hub_is_copied_once(model, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda name, **_: {"lab/voices": model}[name])
    source = FetchSource(FetchFrom.HUGGING_FACE, "lab/voices")
    SpeakerRecognizer.from_hparams(source, savedir=tmp_path / "copy").remove("voice00")
    assert SpeakerRecognizer.from_hparams(source, savedir=tmp_path / "copy").speakers[0] == "voice01"
    with pytest.raises(InputError, match="no such model folder"):
        SpeakerRecognizer.from_hparams("lab/voices", savedir=tmp_path / "other")


@pytest.mark.parametrize(
    "make",
    [
        lambda: EmbeddingBackend(IVector(GMM(4), rank=5, iterations=2, piece_frames=50), piece_frames=50),
        lambda: SupervectorBackend(GMM(4), n_blocks=1, rank=2),
    ],
    ids=["ivector", "supervector"],
)
def test_an_embedding_model_takes_padded_features_and_a_checkpoint(make, tmp_path):
    mfcc = lobes.MFCC(deltas=False, context=False)
    frames = [mfcc(waveform[None])[0] for waveform in UTTERANCES]
    backend = make()
    backend.fit(TrainingSet(frames * 2, list("abacdc")))
    Checkpointer(tmp_path, {"model": EmbeddingModel(backend)}).save_checkpoint()
    model = EmbeddingModel(make())
    Checkpointer(tmp_path, {"model": model}).recover_if_possible()
    expected = backend.enroll([backend.encode(utterance) for utterance in frames]).float()
    torch.testing.assert_close(model(*padded(frames)), expected[:, None])


def embed_as_speechbrains_script(yaml_name, model, wavs, lengths):
    overrides = {"data_folder": ".", "verification_file": ".", "model": str(model)}
    params = load_hyperpyyaml((ROOT / "examples" / yaml_name).read_text(), overrides)
    params["pretrainer"].collect_files()
    params["pretrainer"].load_collected()
    features = params["mean_var_norm"](params["compute_features"](wavs), lengths)
    return params["embedding_model"](features, lengths)


def test_the_example_yamls_give_the_models_own_vectors(ready, trained):
    batch = padded(UTTERANCES)
    assert torch.equal(embed_as_speechbrains_script("verification.yaml", "ready", *batch), ready.encode_batch(*batch))

    model = trained(frontend=ROOT / "examples/speechbrain_features.yaml") / "model"
    batch = batch_pad_right(UTTERANCES)
    found = embed_as_speechbrains_script("verification_features.yaml", model, *batch)
    # The toolkit's relative lengths can miss by a frame.
    assert torch.cosine_similarity(found, SpeakerRecognizer.from_hparams(model).encode_batch(*batch), -1).min() > 0.99
    with pytest.raises(InputError, match="80 features and the model's front end gives 24"):
        EmbeddingModel.load(model)(torch.ones(1, 100, 80))


def test_embed_exports_vectors_and_replaces_only_its_own_file(fgmm, model, tmp_path):
    files = [write(tmp_path / f"calls/{number}.wav", say(number)) for number in range(2)]
    output = tmp_path / "vectors.npz"
    fgmm("embed", model, files[1], "--output", output).ok()
    fgmm("embed", model, tmp_path / "calls", "--output", output).ok()
    fgmm("embed", model, write(tmp_path / "quiet.wav", np.zeros(8000)), "--output", output).refused("quiet.wav")
    with np.load(output) as arrays:
        assert arrays["files"].tolist() == [str(file) for file in files]
        np.testing.assert_array_equal(arrays["embeddings"], SpeakerRecognizer.from_hparams(model).embed(files))
    np.savez(output, mine=1)
    fgmm("embed", model, files[0], "--output", output).refused("not a file of embeddings")
    fgmm("embed", model, files[0], "--output", files[1]).refused(".npz")


class Network(torch.nn.Module):
    """Random weights, dropout, a need for lengths, and a tuple for an answer."""

    def __init__(self):
        super().__init__()
        self.bands = lobes.Fbank(n_mels=24)
        self.layers = torch.nn.Sequential(torch.nn.Dropout(0.5), torch.nn.Linear(24, 16))

    def forward(self, wavs, lengths):
        return self.layers(self.bands(wavs)), lengths


def test_a_users_network_is_a_front_end_and_is_stored(trained, voices, tmp_path):
    (tmp_path / "network.yaml").write_text(f"features: !new:{__name__}.Network")
    run = trained(frontend=tmp_path / "network.yaml")
    assert results(run)["eer"] < 0.25
    recognizer = SpeakerRecognizer.from_hparams(run / "model", trust=True).train()
    (speaker, test), expected = next(iter(scores(run).items()))
    assert recognizer.verify(speaker, voices / "test" / test).score == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    "make",
    [lobes.Fbank, lobes.MFCC, lambda: lobes.Leaf(8, in_channels=1), lambda: STFT(16000)],
    ids=["Fbank", "MFCC", "Leaf", "STFT"],
)
def test_speechbrains_modules_give_their_own_features(make):
    module = make()
    waveform = UTTERANCES[1]
    assert isinstance(as_extractor(module), ModuleFeatures)
    frames = ModuleFeatures(module, as_recorded=True)(waveform, 16000)
    torch.testing.assert_close(frames, module(waveform[None])[0].flatten(1))


def test_a_module_hears_its_own_rate_and_a_wrong_shape_is_named():
    frames = as_extractor(lobes.Fbank(sample_rate=8000))(UTTERANCES[1], 16000)
    assert len(frames) == pytest.approx(len(UTTERANCES[1]) / 160, abs=2)
    with pytest.raises(InputError, match=r"Identity must give \[batch, frames, features\]"):
        as_extractor(torch.nn.Identity())(UTTERANCES[1], 16000)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_traced_network_is_a_front_end():
    traced = torch.jit.trace(torch.nn.Unflatten(1, (-1, 100)), torch.zeros(1, 4000))
    waveform = UTTERANCES[0][:16000]
    assert isinstance(as_extractor(traced), ModuleFeatures)
    assert torch.equal(ModuleFeatures(traced, as_recorded=True)(waveform, 16000), waveform.view(-1, 100))
