# What every run starts from. The front end's file, the back-end's, the recipe and `--key value` override
# these, in that order.

data_folder: !PLACEHOLDER
output_folder: ""  # results/RECIPE-BACKEND if empty
cache_folder: ""  # features and checkpoints; OUTPUT/cache if empty
backend: gmm  # a name in backends/, a YAML file, or several joined by + to fuse them
frontend: mfcc  # a name in frontends/ or a YAML file; for the back-ends that take <features>
seed: 0
sample_rate: 16000  # or the lowest rate in the data, if that is lower
conditions: [clean]  # also white:SNR, pink:SNR, babble:SNR, noise:SNR:PATH, telephone, short:SECONDS
device: cpu
distributed_backend: ""  # under torchrun: gloo on the CPU and nccl on GPUs if empty

# Data. Each list is a manifest, a Kaldi folder or a folder of speaker folders; if empty, found by its name.
corpus: ""  # another recipe, to take its data preparation instead
background_list: ""
enrol_list: ""
test_list: ""
trial_list: ""
prepare: !name:fgmm_plugin.recipes.custom.custom_prepare.prepare_custom
  background_list: !ref <background_list>
  enrol_list: !ref <enrol_list>
  test_list: !ref <test_list>
  trial_list: !ref <trial_list>

# Mixtures
n_components: 64
covariance_type: diag  # diag, full, tied or spherical
init_params: kmeans  # kmeans, k-means++, random or split
max_iter: 50
tol: 0.001
variance_floor: 0.01  # as a fraction of each feature's variance
adapt: auto  # what MAP adapts: m, mw, mv or mwv; none trains speakers afresh; auto is m if there is a background
relevance: 16.0
scoring: exact  # exact, top or linear
top: 5

# Scores and decisions
score_norm: auto  # none, posterior, z, t, s or as
cohort_size: 200
cohort_top: 50
false_accept_rate: 0.01
threshold_rule: false_accept_rate  # or mean, as in the papers
calibrate_by_length: true
fusion_shrink: 0.02  # how firmly fusion weights are held to the back-ends' shares
development: []  # conditions under which development tests are also heard

system: !new:fgmm_plugin.system.System
  backends: !ref <model>
  score_norm: !ref <score_norm>
  cohort_size: !ref <cohort_size>
  cohort_top: !ref <cohort_top>
  fusion_shrink: !ref <fusion_shrink>
  development: !ref <development>
  calibration: !new:fgmm_plugin.scoring.Calibration
    false_accept_rate: !ref <false_accept_rate>
    threshold_rule: !ref <threshold_rule>
    by_length: !ref <calibrate_by_length>

# fgmm compare
backends: [gmm, fgmm, t2_um, t2_uv]
components: []  # n_components if empty
seeds: []  # seed if empty
baseline: ""  # the first back-end if empty
score_files: []  # other toolkits' scores on the same trials
published: null
