data_folder: "/data"
output_folder: ""
cache_folder: ""
backend: "fgmm+gmm"
frontend: tran
seed: 0
sample_rate: 12500
conditions: [clean]
device: cpu
distributed_backend: ""
corpus: ""
background_list: ""
enrol_list: ""
test_list: ""
trial_list: ""
words: commands
prepare: !name:fgmm_plugin.recipes.TI46.ti46_prepare.prepare_ti46
  words: !ref '<words>'
n_components: 32
covariance_type: diag
init_params: random
max_iter: 100
tol: 0.001
variance_floor: 0.01
adapt: none
relevance: 16.0
scoring: exact
top: 5
score_norm: posterior
cohort_size: 200
cohort_top: 50
false_accept_rate: 0.01
threshold_rule: false_accept_rate
calibrate_by_length: false
fusion_shrink: 0.02
development: []
n_mfcc: 20
n_bands: 46
deltas: 0
normalise: none
vad: !new:fgmm_plugin.frontend.RabinerSambur ''
features: !new:fgmm_plugin.frontend.Cepstra
  n_coefficients: !ref '<n_mfcc>'
  n_bands: !ref '<n_bands>'
  deltas: !ref '<deltas>'
  normalise: !ref '<normalise>'
  vad: !ref '<vad>'
  frame_ms: 20.48
  hop_ms: 8.0
  preemphasis: 0.9
  f_max: 6238.0
m: 1.02
fgmm_m: !ref '<m>'
fgmm_tau: 0.5
distance: paper
fgmm_distance: !ref '<distance>'
fgmm_membership: fuzzy
fgmm_noise_quantile: 0.99
fgmm_temperature: 1.2
fgmm_estimator: !new:fgmm_plugin.FGMM
  n_components: !ref '<n_components>'
  covariance_type: !ref '<covariance_type>'
  init_params: !ref '<init_params>'
  max_iter: !ref '<max_iter>'
  tol: !ref '<tol>'
  variance_floor: !ref '<variance_floor>'
  random_state: !ref '<seed>'
  m: !ref '<fgmm_m>'
  tau: !ref '<fgmm_tau>'
  distance: !ref '<fgmm_distance>'
  membership: !ref '<fgmm_membership>'
  noise_quantile: !ref '<fgmm_noise_quantile>'
  temperature: !ref '<fgmm_temperature>'
fgmm_model: !new:fgmm_plugin.backends.MixtureBackend
  frontend: !ref '<features>'
  estimator: !ref '<fgmm_estimator>'
  adapt: !ref '<adapt>'
  relevance: !ref '<relevance>'
  scoring: !ref '<scoring>'
  top: !ref '<top>'
gmm_estimator: !new:fgmm_plugin.GMM
  n_components: !ref '<n_components>'
  covariance_type: !ref '<covariance_type>'
  init_params: !ref '<init_params>'
  max_iter: !ref '<max_iter>'
  tol: !ref '<tol>'
  variance_floor: !ref '<variance_floor>'
  random_state: !ref '<seed>'
gmm_model: !new:fgmm_plugin.backends.MixtureBackend
  frontend: !ref '<features>'
  estimator: !ref '<gmm_estimator>'
  adapt: !ref '<adapt>'
  relevance: !ref '<relevance>'
  scoring: !ref '<scoring>'
  top: !ref '<top>'
model:
- !ref '<fgmm_model>'
- !ref '<gmm_model>'
system: !new:fgmm_plugin.system.System
  backends: !ref '<model>'
  score_norm: !ref '<score_norm>'
  cohort_size: !ref '<cohort_size>'
  cohort_top: !ref '<cohort_top>'
  fusion_shrink: !ref '<fusion_shrink>'
  development: !ref '<development>'
  calibration: !new:fgmm_plugin.scoring.Calibration
    false_accept_rate: !ref '<false_accept_rate>'
    threshold_rule: !ref '<threshold_rule>'
    by_length: !ref '<calibrate_by_length>'
backends: [gmm, fgmm]
components: [32, 64, 128]
seeds: []
baseline: ""
score_files: []
published:
  source: Tran, Le and Wagner (1998), on TI46
  percent:
    gmm 32: {identification_error: 22.53, eer: 6.45}
    fgmm 32: {identification_error: 22.05, eer: 6.03}
    gmm 64: {identification_error: 18.59, eer: 4.89}
    fgmm 64: {identification_error: 16.48, eer: 4.12}
    gmm 128: {identification_error: 14.97, eer: 3.75}
    fgmm 128: {identification_error: 12.63, eer: 3.75}
keys_from_frontend:
  "tran": ["sample_rate", "n_mfcc", "n_bands", "deltas", "normalise", "vad", "features"]
keys_from_backend:
  "fgmm+gmm": ["fgmm_m", "fgmm_tau", "fgmm_distance", "fgmm_membership", "fgmm_noise_quantile", "fgmm_temperature", "fgmm_estimator", "fgmm_model", "gmm_estimator", "gmm_model", "model"]
