# Gustafson-Kessel codebooks: fuzzy c-means in which each cluster has its own shape.

m: 1.1
covariance_type: full

estimator: !new:fgmm_plugin.GustafsonKessel
  n_components: !ref <n_components>
  covariance_type: !ref <covariance_type>
  init_params: !ref <init_params>
  max_iter: !ref <max_iter>
  tol: !ref <tol>
  variance_floor: !ref <variance_floor>
  random_state: !ref <seed>
  m: !ref <m>

model: !new:fgmm_plugin.backends.MixtureBackend
  frontend: !ref <features>
  estimator: !ref <estimator>
  adapt: !ref <adapt>
  relevance: !ref <relevance>
  scoring: !ref <scoring>
  top: !ref <top>
