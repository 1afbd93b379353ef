# Gustafson-Kessel codebooks: fuzzy c-means in which each cluster has its own shape.

extends: gmm

m: 1.1  # the degree of fuzziness
covariance_type: full  # diag, full, tied or spherical

estimator: !new:fgmm_plugin.GustafsonKessel
  m: !ref <m>
