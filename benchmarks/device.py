"""Training and scoring with the frames already on `--device`, at sizes that keep a GPU busy."""

from functools import partial

from .fitting import both_likelihoods, held_out, our_fit, our_many
from .harness import isolated, line, race, same
from .iteration import our_step, torchgmm_step
from .scoring import our_scores, type2_rows

SIZES = [(200_000, 40, 512), (4_000_000, 60, 2048)]


def on_device(options):
    speech = options.speech
    device = options.device
    for n_frames, n_features, n_components in SIZES:
        size = (n_frames // options.shrink, n_features, n_components // options.shrink)
        work = "{:,} x {}, {} components, on {}".format(*size, device)
        contestants = {"`GMM`": partial(our_step, device=device), "torchgmm": partial(torchgmm_step, device=device)}
        ours = race(f"One EM iteration, {work}", contestants, (speech, *size), same(0.02))
        line("", "`FGMM`", isolated(partial(our_step, kind="FGMM", device=device), speech, *size), ours)
        race(f"Fit, {work}", {"`GMM`": partial(our_fit, device=device)}, (speech, *size), held_out)

        one_model = (speech, *size[:2], 1, size[2])
        plain = race(f"Scoring, {work}", {"ours": partial(our_scores, device=device)}, one_model, same(0))
        type2_rows(one_model, plain, device)

    size = (1000 // options.shrink, 1500, 20, 32)
    work = "{:,} fits, {:,} x {}, {} components, on {}".format(*size, device)
    race(work, {"`GMM.fit_each`": partial(our_many, device=device)}, (speech, *size), both_likelihoods)
