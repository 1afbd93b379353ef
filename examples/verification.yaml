# For SpeechBrain's recipes/VoxCeleb/SpeakerRec/speaker_verification_cosine.py, which runs as it is:
#   python speaker_verification_cosine.py verification.yaml --data_folder DIR --verification_file LIST

data_folder: !PLACEHOLDER  # holds wav/
verification_file: !PLACEHOLDER  # such as veri_test2.txt
model: ready  # ready_large, or a model folder

seed: 1234
__set_seed: !apply:speechbrain.utils.seed_everything [!ref <seed>]
output_folder: results/verification
save_folder: !ref <output_folder>/save

# The model has its own front end, so the waveforms pass through these two as they are.
compute_features: !new:torch.nn.Identity
mean_var_norm: !new:speechbrain.nnet.containers.LengthsCapableSequential {input_shape: [null, null]}

embedding_model: !apply:fgmm_plugin.EmbeddingModel.load [!ref <model>]
pretrainer: !new:speechbrain.utils.parameter_transfer.Pretrainer  # nothing is left to load

# No score_norm: the script copies its whole cohort for each trial, which is slow with vectors as long as these.
n_train_snts: 1

split_ratio: [90, 10]
skip_prep: false
train_data: !ref <save_folder>/train.csv
enrol_data: !ref <save_folder>/enrol.csv
test_data: !ref <save_folder>/test.csv
train_dataloader_opts: {batch_size: 8}
enrol_dataloader_opts: {batch_size: 8}
test_dataloader_opts: {batch_size: 8}
