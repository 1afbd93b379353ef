# I-vectors on the UBM's statistics. For a fuzzy UBM, copy this file and name fgmm_plugin.FGMM.

ivector_rank: 100
ivector_iterations: 8
comparer: cosine  # cosine, raw_cosine or plda
lda_dim: 150

estimator: !new:fgmm_plugin.GMM
  n_components: !ref <n_components>
  covariance_type: !ref <covariance_type>
  init_params: !ref <init_params>
  max_iter: !ref <max_iter>
  tol: !ref <tol>
  variance_floor: !ref <variance_floor>
  random_state: !ref <seed>

model: !new:fgmm_plugin.backends.EmbeddingBackend
  frontend: !ref <features>
  comparer: !ref <comparer>
  lda_dim: !ref <lda_dim>
  encoder: !new:fgmm_plugin.backends.IVector
    estimator: !ref <estimator>
    rank: !ref <ivector_rank>
    iterations: !ref <ivector_iterations>
  augment:
    - !new:fgmm_plugin.data.conditions.RandomChannel {copy: 1}
    - !new:fgmm_plugin.data.conditions.RandomChannel {copy: 2, snr: [10, 30]}
