# Fuzzy Gaussian mixtures (Tran, Le and Wagner, 1998).

m: null  # the degree of fuzziness; null chooses it from the data, through tau
tau: 0.5
distance: unit_free  # or paper
membership: fuzzy  # fuzzy, noise or entropy
noise_quantile: 0.99
temperature: 1.2

estimator: !new:fgmm_plugin.FGMM
  n_components: !ref <n_components>
  covariance_type: !ref <covariance_type>
  init_params: !ref <init_params>
  max_iter: !ref <max_iter>
  tol: !ref <tol>
  variance_floor: !ref <variance_floor>
  random_state: !ref <seed>
  m: !ref <m>
  tau: !ref <tau>
  distance: !ref <distance>
  membership: !ref <membership>
  noise_quantile: !ref <noise_quantile>
  temperature: !ref <temperature>

model: !new:fgmm_plugin.backends.MixtureBackend
  frontend: !ref <features>
  estimator: !ref <estimator>
  adapt: !ref <adapt>
  relevance: !ref <relevance>
  scoring: !ref <scoring>
  top: !ref <top>
