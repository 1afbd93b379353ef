import pytest
import yaml

from fgmm_plugin import FGMM, InputError
from fgmm_plugin.config.layers import walk
from fgmm_plugin.config.settings import HPARAMS, Settings
from fgmm_plugin.frontend import RabinerSambur
from fgmm_plugin.inference.safe_yaml import SAFE_TAGS


def compose(recipe="custom", **overrides):
    return Settings.compose(recipe, {"data_folder": "."} | overrides)


@pytest.mark.parametrize("path", ["/a/b=c", "/a #b", "/2024/1", "/a: b", "/<seed>", "/!ref x", "/é/[1]"])
def test_paths_stay_text_through_a_saved_file(tmp_path, path):
    (tmp_path / "saved.yaml").write_text(compose(data_folder=path, enrol_list=path[1:]).text())
    again = Settings.compose(tmp_path / "saved.yaml")
    assert (again["data_folder"], again.build("prepare").keywords["enrol_list"]) == (path, path[1:])


def test_overrides_take_the_keys_type_and_beat_the_recipe():
    settings = compose("ti46", backend="fgmm", tol="1e-4", calibrate_by_length="no", n_components="8")
    estimator = settings.build("estimator")
    assert (type(estimator), estimator.tol, estimator.n_components, estimator.distance) == (FGMM, 1e-4, 8, "paper")
    assert settings["calibrate_by_length"] is False


def test_editing_the_back_end_in_a_saved_file_swaps_it(tmp_path):
    (tmp_path / "saved.yaml").write_text(compose(backend="gk").text().replace('backend: "gk"', "backend: fgmm"))
    estimator = Settings.compose(tmp_path / "saved.yaml").build("estimator")
    assert (type(estimator), estimator.covariance_type) == (FGMM, "diag")


def test_an_object_is_replaced_whole():
    assert compose(vad="!new:fgmm_plugin.frontend.RabinerSambur").build("features").vad == RabinerSambur()


def test_objects_in_a_one_line_list():
    conditions = compose(development="[!new:fgmm_plugin.data.conditions.Shortened {seconds: 2}]").build("development")
    assert conditions[0].seconds == 2


def test_fused_back_ends_share_a_key_or_keep_their_own():
    first, second = compose(backend="fgmm+fcm", m="1.02").build("model")
    assert (first.ubm.template.m, second.ubm.template.m) == (1.02, 1.02)
    first, second = compose(backend="fgmm+fcm", fcm_m="1.2").build("model")
    assert (first.ubm.template.m, second.ubm.template.m) == (None, 1.2)


def test_a_papers_system_runs_on_another_corpus():
    settings = compose("ti46", corpus="librispeech", enrol_every="2")
    assert settings.build("prepare").keywords == {"enrol_every": 2}
    assert settings["adapt"] == "none"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("n_component: 8", "did you mean 'n_components'"),
        ("seed: 1\nseed: 2", "line 2: .* twice"),
        ("seed: [1", "not valid YAML"),
        ("vad: !new:fgmm_plugin.frontend.EnergyGate {rang_db: 3}", "rang_db"),
        ("relevance: !ref <nothing>", "<nothing>"),
        ("extends: mine.yaml", "extends itself"),
    ],
)
def test_mistakes_in_a_users_file(tmp_path, text, cause):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(InputError, match=cause):
        compose(tmp_path / "mine.yaml").build("system")


@pytest.mark.parametrize("path", sorted(HPARAMS.glob("backends/*.yaml")), ids=lambda path: path.stem)
def test_every_built_in_back_end_can_be_stored_without_trust(path):

    assert {node.tag for node in walk(yaml.compose(compose(backend=path.stem).standalone("system")))} <= SAFE_TAGS
