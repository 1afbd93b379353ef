"""Each speaker's threshold, where development trials cannot vouch for the system's.

That is so for speakers who were enrolled later or recorded differently, and for systems trained on few voices. The
evidence then comes from the speakers' stored features. A speaker's "own score" is that of their enrolment against
their model. It marks the top of the scale, and a threshold is set some fraction of the way up to it.

    safeguards.py   which rule a speaker gets
    open_set.py     the rule with background speakers, or with embeddings; its evidence is from peers.py
    closed_set.py   the rule among the enrolled speakers alone; its evidence is from voice_fit.py
    excerpts.py     scoring stored features, for both

For someone who was enrolled after training, the ready model has a say too: see `Safeguards.witnessed_threshold`.

The rules work on scores that are normalised and fused but not calibrated, which hardly depend on a test's length.
Their constants are quantiles of strangers' scores on development speech. `python -m benchmarks.strangers` measures
the rates that they give.
"""

from .safeguards import Safeguards

__all__ = ["Safeguards"]
