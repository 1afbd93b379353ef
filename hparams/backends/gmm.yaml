# Gaussian mixtures, trained by EM.

estimator: !new:fgmm_plugin.GMM
  n_components: !ref <n_components>
  covariance_type: !ref <covariance_type>
  init_params: !ref <init_params>
  max_iter: !ref <max_iter>
  tol: !ref <tol>
  variance_floor: !ref <variance_floor>
  random_state: !ref <seed>

model: !new:fgmm_plugin.backends.MixtureBackend
  frontend: !ref <features>
  estimator: !ref <estimator>
  adapt: !ref <adapt>
  relevance: !ref <relevance>
  scoring: !ref <scoring>
  top: !ref <top>
