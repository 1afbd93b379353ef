# Gaussian mixtures, trained by EM. The other mixture back-ends extend this file.

seed: null  # null is the run's
features: null  # null is the run's front end

n_components: 64
covariance_type: diag  # diag, full, tied or spherical
init_params: kmeans  # stepwise, kmeans, k-means++, random or split
max_iter: 50
tol: 0.001
variance_floor: 0.01  # as a fraction of each feature's variance
adapt: auto  # what MAP adapts: m, mw, mv or mwv; none trains speakers afresh; auto is m if there is a background
relevance: 16.0  # MAP's relevance factor
scoring: exact  # exact, top or linear
top: 5  # components a frame, for top scoring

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
