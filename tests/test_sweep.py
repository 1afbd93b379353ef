"""Which systems a comparison plans. Nothing here is trained."""

import pytest

from fgmm_plugin import InputError
from fgmm_plugin.config.sweep import plan_sweep


def sweep(recipe="custom", **overrides):
    return plan_sweep(recipe, {"data_folder": "."} | {key.replace("__", "."): v for key, v in overrides.items()})


def names(*arguments, **overrides):
    return [entry.name for entry in sweep(*arguments, **overrides).entries]


def test_each_axis_is_crossed_only_with_the_back_ends_that_have_it():
    planned = sweep(backends="fgmm,t2_um,resemblyzer", m="1.02,1.04", k="0.1,0.5", frontend="mfcc,lfcc")
    found = {entry.name: entry.seeds[0] for entry in planned.entries}
    fronts = ("mfcc", "lfcc")
    assert list(found) == [
        *(f"fgmm 64 frontend={front} m={m}" for front in fronts for m in (1.02, 1.04)),
        *(f"t2_um 64 frontend={front} k={k}" for front in fronts for k in (0.1, 0.5)),
        "resemblyzer",
    ]
    fuzzy = found["fgmm 64 frontend=lfcc m=1.04"].build("model")
    assert (fuzzy.ubm.template.m, fuzzy.frontend.scale) == (1.04, "linear")
    assert found["t2_um 64 frontend=mfcc k=0.5"]["k"] == 0.5


@pytest.mark.parametrize(
    ("overrides", "values"),
    [
        ({"vad__range_db": "25, 30,"}, [25, 30]),
        ({"vad__range_db": [25, 30, 30.0]}, [25, 30]),
        ({"vad": "{range_db: [25, 30]}"}, [25, 30]),
        ({"vad": "[{range_db: 25}, {range_db: 30}]"}, [25, 30]),
        ({"features__vad__range_db": "[25, 30]"}, [25, 30]),
    ],
)
def test_a_nested_setting_is_an_axis_however_it_is_written(overrides, values):
    entries = sweep(backends="gmm", **overrides).entries
    assert [entry.seeds[0].build("features").vad.range_db for entry in entries] == values


def test_an_argument_that_the_yaml_leaves_out_goes_by_its_declaration():
    entries = sweep(backends="gmm", features__hop_ms="10,20", model__share="1,2").entries
    models = [entry.seeds[0].build("model") for entry in entries]
    assert [(model.frontend.hop_ms, model.share) for model in models] == [(10, [1, 2]), (20, [1, 2])]


def test_lists_and_paths_keep_their_meaning():
    [entry] = sweep(backends="t2_um", k_grid="0.1,0.5", conditions="clean,8khz", output_folder="a,b").entries
    assert [entry.seeds[0][key] for key in ("k_grid", "output_folder")] == [[0.1, 0.5], "a,b"]


def test_an_axis_that_another_switches_off_adds_no_systems():
    found = names(backends="fgmm", temperature="1.1,1.2", membership="entropy,fuzzy")
    entropy = [f"fgmm 64 temperature={value} membership=entropy" for value in (1.1, 1.2)]
    assert sorted(found) == sorted([*entropy, "fgmm 64 membership=fuzzy"])


def test_a_fusions_members_have_their_own_axes():
    found = names(backends="fgmm+fcm", m="1.02,1.04", fcm__m="1.1,1.2")
    assert found == [f"fgmm+fcm 64 m={fuzzy} fcm.m={codebook}" for fuzzy in (1.02, 1.04) for codebook in (1.1, 1.2)]


def test_a_recipes_lists_are_axes_and_the_command_line_wins(tmp_path):
    recipe = tmp_path / "mine.yaml"
    recipe.write_text("backends: [fgmm, fcm]\nfcm: {m: [1.1, 1.2]}\nseed: [3, 4]\nnames: {fgmm: Fuzzy, gk: Unused}\n")
    entries = sweep(recipe).entries
    assert [entry.name for entry in entries] == ["Fuzzy", "fcm 64 m=1.1", "fcm 64 m=1.2"]
    assert [settings["seed"] for settings in entries[2].seeds] == [3, 4]
    assert names(recipe, m="1.05", seed="0", n_components="4,8") == ["Fuzzy 4", "Fuzzy 8", "fcm 4", "fcm 8"]


@pytest.mark.parametrize("given", ['"GMM, plain", <m> (1998)', 'fgmm=<m> (1998),"gmm=GMM, plain"'])
def test_names_and_the_baseline_by_its_name(given):
    planned = sweep(backends="gmm,fgmm", names=given, baseline="<m> (1998)")
    assert ([entry.name for entry in planned.entries], planned.baseline) == (["GMM, plain", "<m> (1998)"], "fgmm")


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"m": "1.02,1.04"}, "--m has no effect"),
        ({"relevance": "4,many"}, "must be a number; got 'many'"),
        ({"relevance": "1,05"}, "decimals with a point"),
        ({"frontend": "mfcc,nope"}, "unknown frontend 'nope'"),
        ({"p_target": "0.01,0.05"}, "takes one value"),
        ({"names": "A,B"}, "gives 2 for these 1"),
        ({"names": "A,A", "backends": "gmm,fgmm"}, "2 systems the name 'A'"),
        ({"tol": list(range(40)), "relevance": list(range(40))}, "1,600 times"),
    ],
)
def test_a_mistake_stops_the_sweep(overrides, cause):
    with pytest.raises(InputError, match=cause):
        sweep(**{"backends": "gmm"} | overrides)
