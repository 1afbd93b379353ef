# Fuzzy c-means codebooks, scored by distortion.

extends: gmm

m: 1.1  # the degree of fuzziness
norm: diagonal  # or euclidean

estimator: !new:fgmm_plugin.FCM
  m: !ref <m>
  norm: !ref <norm>
