# Type-2 fuzzy mixtures with uncertain means (Gayathri, 2017).

k: null  # null chooses from k_grid, on development trials
k_grid: [0.05, 0.1, 0.25, 0.5, 1.0]
k_from_counts: false  # true gives each component less uncertainty the more enrolment frames it has
fuzzy: false  # true puts the bounds around an FGMM

estimator: !new:fgmm_plugin.T2FGMM
  n_components: !ref <n_components>
  covariance_type: !ref <covariance_type>
  init_params: !ref <init_params>
  max_iter: !ref <max_iter>
  tol: !ref <tol>
  variance_floor: !ref <variance_floor>
  random_state: !ref <seed>
  uncertainty: mean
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
  k_from_counts: !ref <k_from_counts>
