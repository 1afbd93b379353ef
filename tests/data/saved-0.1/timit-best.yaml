data_folder: "/data"
output_folder: ""
cache_folder: ""
backend: "best"
frontend: gayathri
seed: 0
sample_rate: 16000
conditions: [clean]
device: cpu
distributed_backend: ""
corpus: ""
background_list: ""
enrol_list: ""
test_list: ""
trial_list: ""
dialects: []
sex: both
n_speakers: null
closed_set: false
prepare: !name:fgmm_plugin.recipes.TIMIT.timit_prepare.prepare_timit
  dialects: !ref '<dialects>'
  sex: !ref '<sex>'
  n_speakers: !ref '<n_speakers>'
  closed_set: !ref '<closed_set>'
n_components: 10
covariance_type: diag
init_params: kmeans
max_iter: 50
tol: 0.001
variance_floor: 0.01
adapt: m
relevance: 16.0
scoring: exact
top: 5
score_norm: t
cohort_size: 200
cohort_top: 50
false_accept_rate: 0.01
threshold_rule: mean
calibrate_by_length: false
fusion_shrink: 0.3
development:
- !new:fgmm_plugin.data.conditions.RandomChannel {copy: 5}
- !new:fgmm_plugin.data.conditions.RandomChannel {copy: 6, spread: 2, snr: [5, 15]}
gate: !new:fgmm_plugin.frontend.EnergyGate {range_db: 42}
ubm: !new:fgmm_plugin.GMM
  n_components: !ref '<n_components>'
  max_iter: 8
  variance_floor: !ref '<variance_floor>'
  random_state: !ref '<seed>'
frames_per_component: 300
session_rank: 30
channels:
- !new:fgmm_plugin.data.conditions.RandomChannel {copy: 1, spread: 8}
- !new:fgmm_plugin.data.conditions.RandomChannel {copy: 2, spread: 8}
mel: !new:fgmm_plugin.backends.SessionBackend
  frontend: !new:fgmm_plugin.frontend.Cepstra
    n_coefficients: 30
    n_bands: 48
    vad: !ref '<gate>'
  estimator: !ref '<ubm>'
  frames_per_component: !ref '<frames_per_component>'
  rank: !ref '<session_rank>'
  augment: !ref '<channels>'
harmonic: !new:fgmm_plugin.backends.SessionBackend
  frontend: !new:fgmm_plugin.frontend.Cepstra
    n_coefficients: 60
    n_bands: 80
    frame_ms: 50
    vad: !ref '<gate>'
  estimator: !ref '<ubm>'
  frames_per_component: !ref '<frames_per_component>'
  rank: !ref '<session_rank>'
  augment: !ref '<channels>'
wide_gate: !new:fgmm_plugin.frontend.EnergyGate {range_db: 52}
brief: !new:fgmm_plugin.backends.SessionBackend
  frontend: !new:fgmm_plugin.frontend.Cepstra
    n_coefficients: 20
    n_bands: 28
    frame_ms: 12
    vad: !ref '<wide_gate>'
  estimator: !ref '<ubm>'
  frames_per_component: !ref '<frames_per_component>'
  rank: !ref '<session_rank>'
  augment: !ref '<channels>'
linear: !new:fgmm_plugin.backends.SessionBackend
  frontend: !new:fgmm_plugin.frontend.Cepstra
    n_coefficients: 40
    n_bands: 64
    scale: linear
    vad: !ref '<wide_gate>'
  estimator: !ref '<ubm>'
  frames_per_component: !ref '<frames_per_component>'
  rank: !ref '<session_rank>'
  augment: !ref '<channels>'
narrow: !new:fgmm_plugin.backends.SessionBackend
  frontend: !new:fgmm_plugin.frontend.Cepstra
    n_coefficients: 24
    n_bands: 32
    f_min: 200
    f_max: 3800
    vad: !ref '<gate>'
  estimator: !ref '<ubm>'
  frames_per_component: !ref '<frames_per_component>'
  rank: !ref '<session_rank>'
  augment: !ref '<channels>'
shape: !new:fgmm_plugin.backends.MixtureBackend
  frontend: !new:fgmm_plugin.frontend.Cepstra
    n_coefficients: 30
    n_bands: 48
    normalise: mean
    vad: !ref '<gate>'
  estimator: !new:fgmm_plugin.GMM
    n_components: 16
    covariance_type: full
    max_iter: 8
    variance_floor: !ref '<variance_floor>'
    random_state: !ref '<seed>'
  adapt: mv
  relevance: 100
  share: [1.0, 0.5]
masked: !new:fgmm_plugin.backends.SessionBackend
  frontend: !new:fgmm_plugin.frontend.Cepstra
    n_coefficients: 30
    n_bands: 48
    preemphasis: 0.7
    mask: !new:fgmm_plugin.frontend.NoiseMask {range_db: 25}
    vad: !ref '<gate>'
  estimator: !ref '<ubm>'
  frames_per_component: !ref '<frames_per_component>'
  rank: !ref '<session_rank>'
  augment: !ref '<channels>'
noises:
- !new:fgmm_plugin.data.conditions.RandomChannel {copy: 3, spread: 1, snr: [5, 15]}
- !new:fgmm_plugin.data.conditions.RandomChannel {copy: 4, spread: 1, snr: [5, 15]}
noisy: !new:fgmm_plugin.backends.SessionBackend
  frontend: !new:fgmm_plugin.frontend.Cepstra
    n_coefficients: 24
    preemphasis: 0.0
    mask: !new:fgmm_plugin.frontend.NoiseMask ''
    vad: !ref '<gate>'
  estimator: !ref '<ubm>'
  frames_per_component: !ref '<frames_per_component>'
  rank: !ref '<session_rank>'
  augment: !ref '<noises>'
  enrol_under: !ref '<noises>'
  share: [0.5, 2.0]
peaks: !new:fgmm_plugin.backends.MixtureBackend
  frontend: !new:fgmm_plugin.frontend.Cepstra
    n_coefficients: 24
    preemphasis: 0.0
    mask: !new:fgmm_plugin.frontend.NoiseMask {floor_db: 17, range_db: 15}
    vad: !ref '<gate>'
  estimator: !new:fgmm_plugin.GMM {n_components: 64, max_iter: 8, variance_floor: 0.01, random_state: !ref '<seed>'}
  relevance: 8
  share: [0.3, 2.0]
model: [!ref '<mel>', !ref '<harmonic>', !ref '<brief>', !ref '<linear>', !ref '<narrow>', !ref '<shape>', !ref '<masked>', !ref '<noisy>', !ref '<peaks>']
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
backends: [gmm, t2_um, t2_uv]
components: []
seeds: []
baseline: ""
score_files: []
published:
  source: Gayathri (2017), on five women of TIMIT's dr1
  percent:
    gmm 10: {eer: 16.0}
    t2_um 10: {eer: 14.2}
    t2_uv 10: {eer: 13.9}
n_mfcc: 13
n_bands: 26
deltas: 0
normalise: none
vad: !new:fgmm_plugin.frontend.EnergyZcrVAD ''
features: !new:fgmm_plugin.frontend.Cepstra
  n_coefficients: !ref '<n_mfcc>'
  n_bands: !ref '<n_bands>'
  deltas: !ref '<deltas>'
  normalise: !ref '<normalise>'
  vad: !ref '<vad>'
keys_from_frontend:
  "gayathri": ["n_mfcc", "n_bands", "deltas", "normalise", "vad", "features"]
keys_from_backend:
  "best": ["frames_per_component", "session_rank", "fusion_shrink", "gate", "wide_gate", "ubm", "channels", "noises", "development", "mel", "harmonic", "brief", "linear", "narrow", "shape", "masked", "noisy", "peaks", "model"]
