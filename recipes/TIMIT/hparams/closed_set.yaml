# Identification among every speaker. None is left for a cohort, so the speakers normalise each other.

extends: paper.yaml
closed_set: true
score_norm: posterior
published: null
