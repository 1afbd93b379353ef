import json
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from helpers import results, say, scores
from safetensors.torch import load_file, save_file

from fgmm_plugin import InputError, SpeakerRecognizer
from fgmm_plugin.backends import TrainingSet, Wav2Vec2Backend, check_backend
from fgmm_plugin.backends.comparers import WhitenedCosine
from fgmm_plugin.data.segments import Segment
from fgmm_plugin.frontend import Wav2Vec2Frames
from fgmm_plugin.frontend.wav2vec2 import DEFAULT_SOURCE, Wav2Vec2, _steady_directions
from fgmm_plugin.runtime.fingerprint import fingerprint
from fgmm_plugin.runtime.stateful import text_to_tensor

transformers = pytest.importorskip("transformers")

TINY = {
    "hidden_size": 32,
    "num_hidden_layers": 5,
    "num_attention_heads": 2,
    "intermediate_size": 32,
    "conv_dim": (32, 32),
    "conv_kernel": (80, 8),
    "conv_stride": (40, 8),
    "num_conv_pos_embeddings": 8,
    "num_conv_pos_embedding_groups": 2,
}
LARGE_STYLE = {"do_stable_layer_norm": True, "feat_extract_norm": "layer", "conv_bias": True}


def save_tiny(folder, kind="wav2vec2", seed=0, **sizes):
    """With a head for speech recognition, as the default source has. Returns the network under it."""
    torch.manual_seed(seed)
    model = transformers.AutoModelForCTC.from_config(transformers.AutoConfig.for_model(kind, **TINY | sizes))
    model.save_pretrained(folder)
    return model.base_model.eval()


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    network = save_tiny(folder, **LARGE_STYLE)
    # Random filters hear nothing of a voice, so these become a filter bank and a mean over time.
    filters, smoothing = (layer.conv for layer in network.feature_extractor.conv_layers)
    frequencies = torch.linspace(200, 4000, 32)[:, None, None]
    filters.weight.data = torch.cos(2 * torch.pi * frequencies * torch.arange(80) / 16000) * torch.hann_window(80)
    smoothing.weight.data = torch.eye(32)[..., None].repeat(1, 1, 8)
    network.save_pretrained(folder)
    return folder


def fetched(source, n_layers=2):
    encoder = Wav2Vec2(source, n_layers)
    encoder.fetch()
    return encoder


def speech(voice, seconds=2.0, rate=16000):
    return torch.from_numpy(say(voice, seconds, rate)).float()


def embed(backend, waveform, rate=16000):
    return backend.encode(backend.frontend(waveform, rate))


@pytest.fixture(scope="module")
def backend(source):
    backend = Wav2Vec2Backend(source)
    backend.fit(TrainingSet([speech(voice, 4)[:, None] for voice in range(4)], list("abcd")))
    return backend


@pytest.mark.parametrize("style", [{}, LARGE_STYLE], ids=["base", "large"])
@pytest.mark.parametrize("kind", ["wav2vec2", "wavlm", "hubert"])
def test_the_first_layers_are_the_whole_models_and_are_restored_without_it(tmp_path, kind, style):
    whole = save_tiny(tmp_path / "source", kind, **style)
    window = speech(0)
    expected = whole(((window - window.mean()) / window.std())[None], output_hidden_states=True).hidden_states
    encoder = fetched(tmp_path / "source", 3).train()
    torch.testing.assert_close(encoder(window).outputs, torch.cat(expected[1:4]), atol=1e-4, rtol=1e-4)

    encoder.save(tmp_path / "state")
    restored = Wav2Vec2("no/such-model", 3)
    restored.recover(tmp_path / "state")
    torch.testing.assert_close(restored(window), encoder(window), atol=0, rtol=0)
    assert fingerprint(restored) == fingerprint(encoder)


def test_it_keeps_the_contract(source):
    check_backend(lambda: Wav2Vec2Backend(source))


@pytest.mark.parametrize(
    ("backend", "settings", "norm"),
    [("wav2vec2", {}, "as"), ("fgmm", {"frontend": "wav2vec2", "n_features": 12, "sample_rate": 8000}, "s")],
)
def test_a_stored_model_scores_the_same_without_its_source(trained, voices, source, tmp_path, backend, settings, norm):
    folder = trained(backend, source=shutil.copytree(source, tmp_path / "source"), **settings)
    shutil.rmtree(tmp_path / "source")
    assert results(folder)["score_norm"] == norm
    assert results(folder)["eer"] < 0.35
    recognizer = SpeakerRecognizer.from_hparams(folder / "model")
    for (speaker, test), expected in list(scores(folder).items())[::50]:
        assert recognizer.verify(speaker, voices / "test" / test).score == pytest.approx(expected, abs=1e-3)


def test_with_no_background_the_enrolled_speakers_train_it(trained, voices, source):
    found = results(trained("wav2vec2", source=source, data_folder=voices / "enrol", layers=2))
    assert found["score_norm"] == "none"
    assert found["eer"] < 0.35


def test_gain_and_offset_change_nothing(backend):
    waveform = speech(5, 5)
    for changed in (1e-3 * waveform, 30 * waveform + 0.5):
        torch.testing.assert_close(embed(backend, changed), embed(backend, waveform), atol=1e-4, rtol=1e-3)


def test_a_long_recording_is_heard_in_windows_and_its_pauses_are_left_out(backend):
    torch.manual_seed(0)
    first, last = (speech(voice, 21)[: 20 * 16000] for voice in (5, 6))
    pause = 1e-3 * first.std() * torch.randn(20 * 16000)
    embeddings = backend.encode(torch.cat([first, pause, last])[:, None])
    assert len(embeddings) == 20
    assert torch.equal(embeddings, torch.cat([backend.encode(first[:, None]), backend.encode(last[:, None])]))
    assert embed(backend, speech(5)[8000:10000]).isfinite().all()


def test_training_audio_is_encoded_once(backend, monkeypatch):
    monkeypatch.setattr(Wav2Vec2, "forward", None)
    assert len(backend.encode(speech(0, 4)[:, None])) == 2


def test_threads_can_share_an_encoder(source):
    encoder = fetched(source)
    windows = [speech(voice) for voice in range(4)] * 5
    with ThreadPoolExecutor(4) as pool:
        torch.testing.assert_close(list(pool.map(encoder, windows)), [encoder(window) for window in windows])


def test_cache_keys_follow_the_weights(tmp_path):
    keys = []
    for seed in (0, 0, 1):
        save_tiny(tmp_path, seed=seed)
        keys.append((fingerprint(Wav2Vec2Backend(tmp_path)), fingerprint(fetched(tmp_path))))
    assert keys[0] == keys[1]
    assert set(keys[0]).isdisjoint(keys[2])


def test_whitening_gives_the_cosine_under_the_shrunk_covariance():
    torch.manual_seed(0)
    speakers = torch.arange(20).repeat(5)
    vectors = ((torch.randn(20, 8)[speakers] + torch.randn(100, 8)) @ torch.randn(8, 8) + 3).double()
    comparer = WhitenedCosine(n_blocks=2, between_weight=0.25, prior_speakers=10)
    comparer.fit(vectors, speakers)

    centred = (vectors - vectors.mean(0)).numpy()
    between = np.cov(centred.reshape(5, 20, 8).mean(0).T, bias=True)
    covariance = np.cov(centred.T, bias=True) - 0.75 * between
    covariance *= np.kron(np.eye(2), np.ones((4, 4))) + 0.5 * np.eye(8)
    products = centred @ np.linalg.solve(covariance, centred.T)
    lengths = np.sqrt(products.diagonal())
    projected = comparer.project(vectors)
    np.testing.assert_allclose(comparer(projected, projected), products / np.outer(lengths, lengths), atol=1e-5)


def test_the_front_end_keeps_what_lasts_through_a_window():
    torch.manual_seed(0)
    lasting, passing = torch.randn(200, 1, 1), 5 * torch.randn(200, 50, 1)
    frames = torch.cat([lasting.expand(-1, 50, 1), passing.expand(-1, -1, 5)], 2) + 0.3 * torch.randn(200, 50, 6)
    mean, projection = _steady_directions(list(frames), 1)
    found = ((frames - mean) @ projection).flatten()
    assert torch.stack([found, lasting.expand(-1, 50, 1).flatten()]).corrcoef()[0, 1].abs() > 0.9


def test_the_front_end_gives_no_frames_for_silence(source):
    frontend = Wav2Vec2Frames(source, n_features=12)
    frontend.fit_to_speech([say(0).astype(np.float32)], 16000)
    assert frontend(torch.zeros(16000), 16000).shape == (0, 12)
    assert 30 < len(frontend(speech(1, rate=8000), 8000)) < 100


def test_a_configuration_cannot_name_code_to_run(source, tmp_path):
    extra = {"attn_implementation": "no_such_kernel", "auto_map": {"AutoModel": "absent.Model"}}
    folder = shutil.copytree(source, tmp_path / "source")
    (folder / "config.json").write_text(json.dumps(json.loads((source / "config.json").read_text()) | extra))
    encoder = fetched(folder)
    state = encoder.state_dict()
    architecture = json.loads(bytes(state["architecture"].tolist()))
    assert architecture.keys().isdisjoint(extra)

    restored = Wav2Vec2(folder, 2)
    restored.load_state_dict(state | {"architecture": text_to_tensor(json.dumps(architecture | extra))})
    torch.testing.assert_close(restored(speech(0)), fetched(source)(speech(0)))
    with pytest.raises(ValueError, match="model_type must be"):
        restored.load_state_dict(state | {"architecture": text_to_tensor('{"model_type": "bert"}')})


def test_an_unusable_source_gets_one_line(fgmm, voices, source, tmp_path, monkeypatch):
    def run(*settings):
        output = ("--output_folder", tmp_path / "out")
        return fgmm("run", "custom", "--data_folder", voices / "enrol", *output, "--backend", "wav2vec2", *settings)

    def unreachable(*_, **__):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr("huggingface_hub.get_hf_file_metadata", unreachable)
    run().refused("could not download", DEFAULT_SOURCE, "--source FOLDER")
    run("--source", tmp_path / "absent").refused("not a folder that holds config.json")
    run("--source", source, "--layers", "2,6").refused("has 5 layers")
    run("--source", source, "--layers", "0").refused("layers must be")

    folder = shutil.copytree(source, tmp_path / "source")
    weights = load_file(source / "model.safetensors")
    save_file({name: weights[name] for name in weights if ".layers.1." not in name}, folder / "model.safetensors")
    run("--source", folder).refused("lacks some of its weights")
    (folder / "model.safetensors").write_bytes(b"cut short")
    run("--source", folder).refused(folder, "cannot be used")
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    run("--source", folder).refused("pickled weights")

    monkeypatch.setitem(sys.modules, "transformers", None)
    run().refused("pip install transformers")


def test_the_published_weights_tell_real_readers_apart(corpora):
    backend = Wav2Vec2Backend()
    try:
        backend.encoder.wav2vec2.fetch()
    except InputError as error:
        if "could not download" not in str(error):
            raise
        pytest.skip(str(error))

    def cut(path, seconds):
        return torch.from_numpy(Segment.whole("", "", path).middle(seconds).read(16000))[:, None]

    readers = [sorted(folder.glob("*/*.mp3")) for folder in sorted(corpora.glob("librispeech/dev-clean/*"))[:8]]
    enrolment = [[cut(path, 4) for path in paths[:2]] for paths in readers]
    backend.fit(TrainingSet([frames for pair in enrolment for frames in pair], [str(i // 2) for i in range(16)]))
    models = backend.enroll([torch.cat([backend.encode(frames) for frames in pair]) for pair in enrolment])
    found = backend([backend.encode(cut(paths[-1], 3)) for paths in readers], models)[..., 0].argmax(1)
    assert (found == torch.arange(8)).sum() >= 6
