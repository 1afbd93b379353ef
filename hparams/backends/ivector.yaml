# I-vectors on the UBM's statistics. For a fuzzy UBM, copy this file and name fgmm_plugin.FGMM.

extends: gmm
features: null  # null is the run's front end

ivector_rank: 100
ivector_iterations: 8
comparer: cosine  # cosine, raw_cosine or plda
lda_dim: 150  # for plda

estimator: !new:fgmm_plugin.GMM

embedding: !new:fgmm_plugin.backends.EmbeddingBackend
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

model: !ref <embedding>  # by reference, so that it takes none of the arguments of gmm's model
