import io
import os
import subprocess
import sys

import pytest
import torch
import yaml
from helpers import ROOT
from hyperpyyaml import load_hyperpyyaml

from fgmm_plugin import FGMM, GMM, InputError
from fgmm_plugin.cli import parse_recipe_arguments
from fgmm_plugin.config.evaluate import build
from fgmm_plugin.config.files import HPARAMS, shipped_parts, shipped_recipes
from fgmm_plugin.config.layers import dump, reachable, read_layer, walk
from fgmm_plugin.config.settings import Settings
from fgmm_plugin.config.sweep import plan_sweep
from fgmm_plugin.frontend import EnergyGate, EnergyZcrVAD, RabinerSambur
from fgmm_plugin.inference.safe_yaml import SAFE_TAGS
from fgmm_plugin.system import System

OPTIONAL_PACKAGES = {"resemblyzer": "resemblyzer", "wav2vec2": "transformers"}


def compose(recipe="custom", changes=(), **overrides):
    return Settings.compose(recipe, {"data_folder": "."} | dict(changes) | overrides)


def from_words(words):
    return parse_recipe_arguments([*words.split(), "--data_folder", "."])


def sweep(recipe="custom", **overrides):
    return plan_sweep(recipe, {"data_folder": "."} | overrides)


def estimators(settings):
    models = settings.build("model")
    return [model.ubm.template for model in (models if isinstance(models, list) else [models])]


@pytest.fixture
def written(tmp_path):
    def write(text, name="mine.yaml"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


# The shipped files


@pytest.mark.parametrize("backend", shipped_parts("backend"))
def test_every_recipe_builds_with_every_back_end_and_can_be_stored_without_trust(backend):
    if backend in OPTIONAL_PACKAGES:
        pytest.importorskip(OPTIONAL_PACKAGES[backend])
    built = set()
    for recipe in shipped_recipes():
        settings = compose(recipe, backend=backend)
        assert callable(settings.build("prepare"))
        system = dump({key: settings.nodes[key] for key in sorted(reachable(settings.nodes, ["system"]))})
        if system not in built:  # several recipes differ only in their data
            assert {node.tag for node in walk(yaml.compose(settings.standalone("system")))} <= SAFE_TAGS
            with torch.device("meta" if backend.endswith("_pretrained") else "cpu"):
                assert isinstance(settings.build("system"), System)
            built.add(system)


@pytest.mark.parametrize("path", sorted(HPARAMS.glob("*/*.yaml")), ids=lambda path: path.stem)
def test_each_back_end_and_front_end_is_plain_hyperpyyaml(path):
    if path.stem in OPTIONAL_PACKAGES:
        pytest.importorskip(OPTIONAL_PACKAGES[path.stem])
    with path.open() as file:
        assert load_hyperpyyaml(file).keys() & {"features", "model", "estimator", "extends"}


# Scopes


@pytest.mark.parametrize(("recipe", "size"), [("timit", 10), ("ti46", 32)])
def test_a_papers_mixture_size_is_not_bests(recipe, size):
    assert compose(recipe, backend="best").build("ubm").n_components == 128
    assert compose(recipe, backend="best", n_components="8").build("ubm").n_components == 8
    assert compose(recipe, backend="ivector").build("estimator").n_components == size
    fused = compose(recipe, backend="gk+best")
    assert (fused["gk_n_components"], fused["best_n_components"]) == (size, 128)


def test_a_papers_sweep_of_sizes_is_not_bests():
    names = [entry.name for entry in sweep("ti46", backends="gmm,best,xvector").entries]
    assert names == ["gmm 32", "gmm 64", "gmm 128", "best 128", "xvector"]


@pytest.mark.parametrize("backend", ["fcm", "gk"])
def test_codebooks_keep_their_own_m_in_the_fuzzy_gmm_papers_recipe(backend):
    estimator = compose("ti46", backend=backend).build("estimator")
    assert (estimator.m, estimator.n_components, estimator.init_params) == (1.1, 32, "random")


def test_channels_are_a_networks_widths_and_nothing_else():
    settings = compose(backend="best+xvector", channels="8,8,8,8,16")
    assert settings["xvector_channels"] == [8, 8, 8, 8, 16]
    assert [condition.copy for condition in settings.build("best_mel").augment] == [1]


@pytest.mark.parametrize("backend", ["t2_um", "t2_uv"])
def test_type_2_bounds_around_a_fuzzy_mixture_take_m(backend):
    trainer = from_words(f"custom --backend {backend} --fuzzy true --m 1.02").build("estimator").trainer()
    assert (type(trainer), trainer.m) == (FGMM, 1.02)


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("fgmm+fcm --m 1.02", [1.02, 1.02]),
        ("fgmm+fcm --fcm_m 1.2", [None, 1.2]),
        ("fgmm+fcm --fcm.m 1.2 --m 1.02", [1.02, 1.2]),
        ("fgmm+fcm --estimator.m 1.3", [1.3, 1.3]),
        ("fgmm+t2_um --m 1.02", [1.02, None]),
    ],
)
def test_fused_back_ends_share_a_setting_or_keep_their_own(words, expected):
    assert [estimator.m for estimator in estimators(from_words(f"custom --backend {words}"))] == expected


def test_a_setting_that_starts_with_its_back_ends_name():
    assert compose(backend="gmm+ivector", ivector_rank="7").build("model")[1].encoder.rank == 7


def test_a_recipe_holds_settings_for_several_back_ends(written):
    recipe = written("extends: timit\nn_components: 12\nfcm: {m: 1.3}\nfgmm: {m: 1.01, n_components: 6}")
    found = estimators(compose(recipe, backend="fcm+fgmm+gk"))
    assert [(estimator.m, estimator.n_components) for estimator in found] == [(1.3, 12), (1.01, 6), (1.1, 12)]
    assert compose(recipe)["n_components"] == 12


def test_a_users_back_end_borrows_the_mixture_settings_or_extends_a_file(written):
    model = "model: !new:fgmm_plugin.backends.MixtureBackend\n  estimator: !new:fgmm_plugin.GMM [!ref <n_components>]"
    assert estimators(compose("timit", backend=str(written(model))))[0].n_components == 10
    extending = written("extends: fgmm\ntau: 0.25\nestimator: !new:fgmm_plugin.FGMM {weight_floor: 0.001}")
    [estimator] = estimators(compose("timit", backend=str(extending), seed="3"))
    assert (estimator.tau, estimator.weight_floor, estimator.n_components, estimator.random_state) == (
        0.25,
        1e-3,
        10,
        3,
    )


def test_a_papers_system_runs_on_another_corpus():
    settings = compose("ti46", corpus="librispeech", enrol_every="2")
    assert settings.build("prepare").keywords == {"enrol_every": 2}
    assert settings["adapt"] == "none"
    assert compose("timit", corpus="custom", trial_list="F").build("prepare").keywords["trial_list"] == "F"


# Values


def test_overrides_take_the_keys_type_and_beat_the_recipe():
    settings = compose("ti46", backend="fgmm", tol="1e-4", calibrate_by_length="no", n_components="8")
    estimator = settings.build("estimator")
    assert (type(estimator), estimator.tol, estimator.n_components, estimator.distance) == (FGMM, 1e-4, 8, "paper")
    assert settings["calibrate_by_length"] is False


def test_a_list_of_numbers_takes_commas():
    assert compose(backend="t2_um", k_grid="0.1,0.50").build("model").k_grid == [0.1, 0.5]
    assert sweep(score_files="007,1.10").score_files.keys() == {"007", "1.10"}


def test_no_in_a_recipe_is_false(written):
    assert compose(written("calibrate_by_length: no"))["calibrate_by_length"] is False


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"vad.range_db": "20"}, EnergyGate(20)),
        ({"vad": "{range_db: 20}"}, EnergyGate(20)),
        ({"features.vad.range_db": 20}, EnergyGate(20)),
        ({"vad.max_crossings": "2000", "vad": "energy_zcr"}, EnergyZcrVAD(max_crossings=2000)),
        ({"vad": "!new:fgmm_plugin.frontend.RabinerSambur"}, RabinerSambur()),
        ({"vad": "null"}, None),
    ],
)
def test_an_object_is_changed_in_part_or_replaced_whole(changes, expected):
    assert compose("custom", changes).build("features").vad == expected


def test_a_nested_setting_changes_one_user_of_a_shared_object():
    models = from_words("custom --backend best --mel.frontend.vad.range_db 30 --sessions.0.spread 3").build("model")
    assert [model.frontend.vad.range_db for model in models[:2]] == [30, 42]
    assert [condition.spread for condition in models[1].augment] == [3]


def test_objects_in_a_one_line_list():
    conditions = compose(development="[!new:fgmm_plugin.data.conditions.Shortened {seconds: 2}]").build("development")
    assert conditions[0].seconds == 2


# HyperPyYAML


def test_a_recipe_may_use_all_of_hyperpyyaml(written):
    written("floor: 0.5\nscale: 1\nscaled: !ref <floor> * <scale>", "my parts/shared.yaml")
    recipe = written(
        "base: 4\n"
        "seed: !ref <base> + 1\n"
        "__set_seed: !apply:torch.manual_seed [!ref <seed>]\n"
        "shared: !include:my%20parts/shared.yaml {scale: 0.1}\n"
        "variance_floor: !ref <shared[scaled]>\n"
        "sizes:\n  small: 3\n  large: !ref <sizes[small]> * 2\n"
        "n_components: !ref <sizes[large]>\n"
        "output_folder: !ref results/<seed>/<n_components>\n"
        "gate: !new:fgmm_plugin.frontend.EnergyGate [22]\n"
        "vad: !copy <gate>\n"
        "relevance: !ref <gate.range_db>\n"
        "which: t2_um\n"
        "backend: !ref <which>\n"
        "k_grid: (0.1, 0.2)\n"
        "limit: &limit 7\n"
        "max_iter: *limit\n"
        "loose: &loose {tol: 0.5}\n"
        "<<: *loose\n"
    )
    settings = compose(recipe, base="6")
    saved = written(settings.text(), "elsewhere/hyperparams.yaml")
    torch.manual_seed(0)
    with saved.open() as file:
        models = [settings.build("model"), compose(saved).build("model"), load_hyperpyyaml(file)["model"]]
    assert torch.initial_seed() == 7
    assert settings["output_folder"] == "results/7/6"
    for model in models:
        estimator = model.ubm.template
        assert (estimator.random_state, estimator.n_components, estimator.max_iter) == (7, 6, 7)
        assert (estimator.variance_floor, model.relevance, model.k_grid) == (0.05, 22, [0.1, 0.2])
        assert (model.frontend.vad, estimator.tol) == (EnergyGate(22), 0.5)


def test_the_seed_is_set_before_objects_are_built(written):
    recipe = written("relevance: !apply:random.uniform [1, 99]\n__set_seed: !apply:random.seed [1]")
    assert compose(recipe).build("model").relevance == pytest.approx(14.1677, abs=1e-3)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("n_component: 8", "did you mean 'n_components'"),
        ("fcm: {n_component: 8}", "did you mean 'n_components'"),
        ("m: 1.02", "m has no effect.* under that one's name"),
        ("mixtures: {top: 3}", "mixtures.top has no effect unless"),
        ("helper: 3", "helper: no such setting"),
        ("extends: timit\nscale: linear", "front end gayathri"),
        ("seed: 1\nseed: 2", "line 2: .* twice"),
        ("seed: [1", "not valid YAML"),
        ("vad: !new:fgmm_plugin.frontend.EnergyGate {rang_db: 3}", "rang_db"),
        ("relevance: !ref <nothing>", "<nothing>"),
        ("relevance: !ref <relevance> * 2", "refers to itself"),
        ("relevance: !PLACEHOLDER", "--relevance is required"),
        ("extends: mine.yaml", "extends itself"),
    ],
)
def test_mistakes_in_a_users_file(written, text, cause):
    with pytest.raises(InputError, match=cause):
        compose(written(text)).build("system")


# A setting takes effect or stops the run


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("timit --trial_list F", "data preparation"),
        ("timit --scale linear", "the front end gayathri"),
        ("timit --corpus fsdd --sex f", "data preparation"),
        ("custom --m 1.02", "the back-end gmm"),
        ("custom --fcm.m 1.02", "the back-end is gmm"),
        ("custom --backend xvector --n_components 8", "the back-end xvector"),
        ("custom --backend ivector --adapt mw", "the back-end ivector"),
        ("custom --backend best --frontend tran", "best has its own front end"),
        ("custom --backend best --vad.range_db 20", "the back-end best"),
        ("custom --backend best --channels 8,8", "the back-end best"),
        ("custom --backend fgmm --m 1.02 --tau 0.3", "--tau has no effect when m is given"),
        ("custom --backend fgmm --temperature 2", "unless membership is entropy"),
        ("custom --backend t2_um --m 1.02", "unless fuzzy is true"),
        ("custom --backend t2_um --k 0.5 --k_grid 0.1,0.2", "when k is given"),
        ("custom --backend ivector --lda_dim 20", "unless comparer is plda"),
        ("custom --top 5", "unless scoring is top"),
        ("custom --model.top 3", "unless scoring is top"),
        ("ti46 --relevance 4", "when adapt is none"),
        ("custom --tol 0.1 --estimator.tol 0.2", "--tol has no effect"),
        ("custom --fusion_shrink 0.5", "unless back-ends are fused"),
        ("custom --debug_epochs 3", "without debug"),
        ("custom --fcm_m 1.2", "the back-end is gmm"),
        ("custom --backend gmm+fcm --fcm.score_norm t", "not fcm's alone"),
        ("custom --seeds 0,1", "fgmm compare"),
        ("custom --vda.range_db 3", "did you mean 'vad'"),
        ("custom --vad loud", "energy, energy_zcr"),
        ("custom --seed.low 3", "no such setting"),
        ("custom --estimator 3", "must be an object"),
        ("custom --development white:10", "list of objects"),
        ("custom --backend t2_um --k_grid 0.1,x", "must be numbers"),
        ("custom --backend best --development.2.spread 1", "list of 2"),
        ("custom --precision fp16", "need fp32"),
        ("custom --test_only", "always trains"),
        ("custom --data_parallel_backend", "torchrun"),
    ],
)
def test_a_setting_without_effect_stops_the_run(words, cause):
    with pytest.raises(InputError, match=cause):
        from_words(words)


def test_a_mistyped_argument_is_named():
    with pytest.raises(InputError, match="rang_db"):
        from_words("custom --vad.rang_db 3").build("system")
    with pytest.raises(InputError, match="'sexx'"):
        from_words("timit --prepare.sexx f").build("prepare")


def test_the_command_line_may_switch_off_what_a_recipe_set_up(written):
    recipe = written("backend: fgmm\ntau: 0.3\nscoring: top\ntop: 3")
    assert compose(recipe, scoring="exact", m="1.02").build("model").scoring == "exact"
    assert "tau" not in compose(recipe, backend="gmm").text()


def test_in_a_sweep_a_setting_must_suit_one_back_end():
    entries = sweep(backends="gmm,fgmm,t2_uv", m="1.02").entries
    assert [getattr(estimators(entry.seeds[0])[0], "m", "absent") for entry in entries] == ["absent", 1.02, None]
    with pytest.raises(InputError, match="--m has no effect"):
        sweep(backends="gmm,t2_uv", m="1.02")
    with pytest.raises(InputError, match="--seed has no effect"):
        sweep(seed="1", seeds="2,3")


def test_a_mistake_is_one_line_with_status_2_before_torch_loads(tmp_path):
    (tmp_path / "torch.py").write_text("raise SystemExit('torch was imported')")
    command = [sys.executable, "-m", "fgmm_plugin", "run", "timit", "--data_folder", ".", "--scale", "linear"]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert done.returncode == 2
    assert done.stderr == "fgmm: error: --scale has no effect: the front end gayathri does not use it\n"


# Saved runs


@pytest.mark.parametrize("name", ["b=c", "a #b", "2024", "a: b", "<seed>", "!ref x", "é/[1]", "(1, 2)", "caf\udce9"])
def test_paths_stay_text_through_a_saved_file(written, name):
    saved = written(compose(data_folder=f"/{name}", output_folder=name, enrol_list=name).text())
    again = Settings.compose(saved)
    assert (again["data_folder"], again["output_folder"]) == (f"/{name}", name)
    assert again.build("prepare").keywords["enrol_list"] == name
    assert load_hyperpyyaml(saved.read_text(encoding="utf-8"))["prepare"].keywords["enrol_list"] == name


@pytest.mark.parametrize(
    "words", ["timit --backend best", "ti46 --corpus fsdd --backend fgmm+fcm --m 1.02 --fcm_m 1.2"]
)
def test_a_saved_file_repeats_the_run_and_loads_without_this_package_merging_it(written, words):
    settings = from_words(words)
    again = Settings.compose(written(settings.text()))
    assert again.text() == settings.text()
    assert isinstance(load_hyperpyyaml(settings.text())["system"], System)


def test_a_saved_file_holds_only_what_was_used():
    keys = load_hyperpyyaml(compose("timit", backend="best").text()).keys()
    assert "session_rank" in keys
    assert not keys & {"n_mfcc", "trial_list", "adapt"}


def test_swapping_a_saved_files_back_end_keeps_what_was_set_for_all(written):
    text = compose("timit", backend="gk+fcm", max_iter="7", fcm_m="1.2").text()
    [estimator] = estimators(compose(written(text.replace('backend: "gk+fcm"', "backend: fgmm"))))
    assert (type(estimator), estimator.covariance_type, estimator.m) == (FGMM, "diag", None)
    assert (estimator.max_iter, estimator.n_components) == (7, 10)
    best = compose(written(text), backend="best")
    assert (best["n_components"], best["fusion_shrink"]) == (128, 0.3)
    back = compose(written(best.text()), backend="gmm")
    assert (back["fusion_shrink"], back.build("features").n_coefficients) == (0.02, 13)


def test_a_line_added_to_a_saved_file_must_take_effect(written):
    with pytest.raises(InputError, match="m: no such setting in this run"):
        compose(written(compose().text() + "m: 1.02\n"))


def test_a_saved_file_finds_the_users_modules_from_another_folder(written, tmp_path, monkeypatch):
    written("def size():\n    return 3", "own/sizes_of_mine.py")
    written("n_components: !apply:sizes_of_mine.size []", "own/recipe.yaml")
    monkeypatch.chdir(tmp_path)
    with monkeypatch.context() as first_run:
        first_run.setattr(sys, "path", list(sys.path))
        saved = written(compose("own/recipe.yaml").text(), "out/hyperparams.yaml")
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.chdir(saved.parent)
    assert compose(saved)["n_components"] == 3


def test_a_top_level_key_in_brackets_stays_text(written, tmp_path, monkeypatch):
    """A model's YAML is checked by its values, so no key may reach HyperPyYAML as a tuple, which can name code."""
    monkeypatch.chdir(tmp_path)
    path = written("'(!!python/object/apply:os.mkdir [made])': 1\nsystem: 2")
    assert build(io.StringIO(dump(read_layer(path))), "system", path) == 2
    assert not (tmp_path / "made").exists()


def test_files_saved_by_the_first_release_build_what_they_did():
    folder = ROOT / "tests/data/saved-0.1"
    fuzzy, plain = estimators(compose(folder / "ti46-fused.yaml"))
    assert (fuzzy.m, fuzzy.distance, type(plain), plain.n_components) == (1.02, "paper", GMM, 32)
    assert estimators(compose(folder / "ti46-fused.yaml", m="1.03"))[0].m == 1.03
    assert estimators(compose(folder / "ti46-fused.yaml", backend="t2_uv"))[0].n_components == 32
    assert compose(folder / "timit-best.yaml").build("ubm").n_components == 10
    assert isinstance(compose(folder / "custom-xvector.yaml").build("system"), System)


# The command line


def test_speechbrains_run_options(monkeypatch):
    monkeypatch.setenv("TQDM_DISABLE", "")
    usual = "--device=cpu --distributed_backend gloo --distributed_launch --find_unused_parameters --precision fp32"
    settings = from_words(f"--noprogressbar custom {usual}")
    assert settings.standalone("system") == compose().standalone("system")
    assert (settings["distributed_backend"], os.environ["TQDM_DISABLE"]) == ("gloo", "1")


def test_debug_cuts_training_short_and_keeps_out_of_the_usual_folder():
    settings = from_words("timit --debug --backend gmm+xvector --debug_batches 3")
    mixture, network = settings.build("model")
    assert (mixture.ubm.template.max_iter, network.encoder.epochs, network.encoder.steps) == (2, 2, 3)
    assert settings.output_folder("gmm").name == "timit-gmm-debug"


def test_help_lists_a_recipes_settings_with_values_and_comments(fgmm):
    lines = [
        " ".join(line.split()) for line in fgmm("run", "timit", "--backend", "fgmm", "--help").ok().out.split("\n")
    ]
    assert {"--n_components 10", "--sex both f, m or both", "--distance unit_free or paper"} <= set(lines)
    assert not any(line.startswith(("--trial_list", "--k ")) for line in lines)
    assert "--vad.range_db 35" in fgmm("demo", "--help").ok().out
