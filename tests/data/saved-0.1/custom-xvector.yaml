data_folder: "/data"
output_folder: ""
cache_folder: ""
backend: "xvector"
frontend: mfcc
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
prepare: !name:fgmm_plugin.recipes.custom.custom_prepare.prepare_custom
  background_list: !ref '<background_list>'
  enrol_list: !ref '<enrol_list>'
  test_list: !ref '<test_list>'
  trial_list: !ref '<trial_list>'
n_components: 16
covariance_type: diag
init_params: kmeans
max_iter: 50
tol: 0.001
variance_floor: 0.01
adapt: auto
relevance: 16.0
scoring: exact
top: 5
score_norm: auto
cohort_size: 200
cohort_top: 50
false_accept_rate: 0.01
threshold_rule: false_accept_rate
calibrate_by_length: true
fusion_shrink: 0.02
development: []
comparer: cosine
lda_dim: 150
subtract_mean: false
n_mels: 40
channels: [128, 128, 128, 128, 384]
embedding_size: 128
network: !new:speechbrain.lobes.models.Xvector.Xvector
  in_channels: !ref '<n_mels>'
  activation: !name:torch.nn.LeakyReLU ''
  tdnn_blocks: 5
  tdnn_channels: !ref '<channels>'
  tdnn_kernel_sizes: [5, 3, 3, 1, 1]
  tdnn_dilations: [1, 2, 3, 1, 1]
  lin_neurons: !ref '<embedding_size>'
epochs: 12
steps: 150
batch_size: 32
crop_frames: 100
learning_rate: 0.003
model: !new:fgmm_plugin.backends.EmbeddingBackend
  comparer: !ref '<comparer>'
  lda_dim: !ref '<lda_dim>'
  frontend: !new:fgmm_plugin.frontend.ToolkitFeatures
    subtract_mean: !ref '<subtract_mean>'
    module: !new:speechbrain.lobes.features.Fbank
      n_mels: !ref '<n_mels>'
  encoder: !new:fgmm_plugin.backends.TrainedNetwork
    network: !ref '<network>'
    epochs: !ref '<epochs>'
    steps: !ref '<steps>'
    batch_size: !ref '<batch_size>'
    crop_frames: !ref '<crop_frames>'
    learning_rate: !ref '<learning_rate>'
    seed: !ref '<seed>'
  augment:
  - !new:fgmm_plugin.data.conditions.RandomChannel {copy: 1}
  - !new:fgmm_plugin.data.conditions.RandomChannel {copy: 2, snr: [10, 30]}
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
backends: [gmm, fgmm, t2_um, t2_uv]
components: []
seeds: []
baseline: ""
score_files: []
published: null
n_mfcc: 20
n_bands: 40
scale: mel
deltas: 0
normalise: none
vad: !new:fgmm_plugin.frontend.EnergyGate {range_db: 35}
features: !new:fgmm_plugin.frontend.Cepstra
  n_coefficients: !ref '<n_mfcc>'
  n_bands: !ref '<n_bands>'
  deltas: !ref '<deltas>'
  normalise: !ref '<normalise>'
  vad: !ref '<vad>'
  scale: !ref '<scale>'
keys_from_frontend:
  "mfcc": ["n_mfcc", "n_bands", "scale", "deltas", "normalise", "vad", "features"]
keys_from_backend:
  "xvector": ["n_mels", "channels", "embedding_size", "subtract_mean", "epochs", "steps", "batch_size", "crop_frames", "learning_rate", "comparer", "lda_dim", "network", "model"]
