# Type-2 fuzzy mixtures with uncertain variances (Gayathri, 2017).

k: null  # null chooses from k_grid, on development trials
k_grid: [0.95, 0.9, 0.8, 0.7, 0.5]
fuzzy: false  # true puts the bounds around an FGMM

estimator: !new:fgmm_plugin.T2FGMM
  n_components: !ref <n_components>
  covariance_type: !ref <covariance_type>
  init_params: !ref <init_params>
  max_iter: !ref <max_iter>
  tol: !ref <tol>
  variance_floor: !ref <variance_floor>
  random_state: !ref <seed>
  uncertainty: variance
  fuzzy: !ref <fuzzy>

model: !new:fgmm_plugin.backends.Type2Backend
  frontend: !ref <features>
  estimator: !ref <estimator>
  adapt: !ref <adapt>
  relevance: !ref <relevance>
  scoring: !ref <scoring>
  top: !ref <top>
  k: !ref <k>
  k_grid: !ref <k_grid>
