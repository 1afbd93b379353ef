# What every run starts from. The front end's file, the back-end's, the recipe and `--key value` override
# these, in that order. The mixtures' settings are in backends/gmm.yaml.

data_folder: !PLACEHOLDER
output_folder: ""  # results/RECIPE-BACKEND if empty
cache_folder: ""  # features and checkpoints; OUTPUT/cache if empty
cache_limit_gb: 20  # past this size the least recently used entries go; a running job keeps all that it needs
module_folders: []  # where else to look for modules that the YAML names, besides its own folder
backend: gmm  # gmm, fgmm, t2_um, t2_uv, best or another in backends/; a YAML file; or a+b to fuse
frontend: mfcc  # mfcc, lfcc, gayathri, tran, wav2vec2, a YAML file or a module's class; for <features>
seed: 0
sample_rate: 16000
lowest_rate_wins: true  # all audio is used at the lowest rate in the data, if that is under sample_rate
conditions: [clean]  # also white:SNR, pink:SNR, babble:SNR, noise:SNR:PATH, telephone, 8khz, short:SECONDS
device: cpu  # cpu, cuda or cuda:N
distributed_backend: ""  # under torchrun: gloo on the CPU and nccl on GPUs if empty
debug: false  # true cuts training short, to try a recipe out
debug_epochs: 2  # with debug: EM iterations, or epochs
debug_batches: 2  # with debug: batches an epoch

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

# Scores and decisions
score_norm: auto  # none, posterior, z, t, s, as or another in scoring/normalisation.py
cohort_size: 200  # background speakers, at most
cohort_top: 50  # the closest of the cohort, for as
false_accept_rate: 0.01  # what the threshold aims at
threshold_rule: false_accept_rate  # false_accept_rate, or mean as in the papers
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

# Figures
p_target: 0.01  # the prior of a target trial, in the detection cost
by: []  # manifest columns, such as sex: figures for the tests of each value too
same: []  # manifest columns, such as sex: only trials whose model and test agree in them count

# fgmm compare, in which a list for any other setting is swept
backends: [gmm, fgmm, t2_um, t2_uv]  # for compare
components: []  # for compare; n_components if empty
seeds: []  # for compare; seed if empty
baseline: ""  # for compare: a back-end or one system; the first back-end if empty
names: ""  # for compare: what to call the back-ends and score files, as A,B or gmm=A
score_files: []  # for compare: other toolkits' scores on the same trials
published: null  # for compare: a paper's figures
