# As verification.yaml, but SpeechBrain computes the features, and the model stands where ECAPA would:
#   python speaker_verification_cosine.py verification_features.yaml --data_folder DIR --verification_file LIST --model M

data_folder: !PLACEHOLDER  # holds wav/
verification_file: !PLACEHOLDER  # such as veri_test2.txt
model: !PLACEHOLDER  # the model folder of a run with --backend ivector --frontend speechbrain_features.yaml

seed: 1234
__set_seed: !apply:speechbrain.utils.seed_everything [!ref <seed>]
output_folder: results/verification_features
save_folder: !ref <output_folder>/save

compute_features: !new:speechbrain.lobes.features.MFCC {n_mels: 40, n_mfcc: 24, deltas: false, context: false}
mean_var_norm: !new:speechbrain.processing.features.InputNormalization {norm_type: sentence, std_norm: false}

embedding_model: !apply:fgmm_plugin.EmbeddingModel.load [!ref <model>]
pretrainer: !new:speechbrain.utils.parameter_transfer.Pretrainer  # nothing is left to load

score_norm: s-norm
n_train_snts: 1000  # pieces of the training speech, as the cohort
cohort_size: 100  # the closest of them

split_ratio: [90, 10]
skip_prep: false
train_data: !ref <save_folder>/train.csv
enrol_data: !ref <save_folder>/enrol.csv
test_data: !ref <save_folder>/test.csv
train_dataloader_opts: {batch_size: 8}
enrol_dataloader_opts: {batch_size: 8}
test_dataloader_opts: {batch_size: 8}
