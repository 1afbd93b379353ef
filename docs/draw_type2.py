"""Draws type2.png: python docs/draw_type2.py"""

from pathlib import Path

import numpy as np

from fgmm_plugin import T2FGMM
from fgmm_plugin.report.figures import legend, panels, save

random, x = np.random.default_rng(0), np.linspace(-5, 5, 400)
one = random.standard_normal((20_000, 1))
two = np.r_[0.7 * one[:8000] - 2, 0.9 * one[8000:] + 1.5]
figure, axes = panels(4, (4.4, 3.0), 2)
for column, (uncertainty, k) in enumerate([("mean", 0.5), ("variance", 0.7)]):
    for row, frames in enumerate([one, two]):
        model, panel = T2FGMM(row + 1, uncertainty=uncertainty, k=k).fit(frames), axes[2 * row + column]
        curves = np.c_[model.score_bounds(x[:, None]), model.score_samples(x[:, None])]
        lower, upper, plain = (curves if row else np.exp(curves - curves.max())).T
        panel.fill_between(x, lower, upper, alpha=0.3, label="between the bounds")
        panel.plot(x, plain, label="plain Gaussians")
        what = "Likelihood interval" if row else "Footprint"
        panel.set(xlabel="x", ylabel="Log-likelihood" if row else "Membership")
        panel.set_title(f"{what}, uncertain {uncertainty}, k = {k}", fontsize=10)
legend(figure, axes)
save(figure, Path(__file__).with_name("type2.png"))
