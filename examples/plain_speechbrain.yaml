data_folder: !PLACEHOLDER  # background/, enrol/ and test/, each with a folder of 16 kHz WAV files a speaker
output_folder: !PLACEHOLDER

features: !new:speechbrain.lobes.features.MFCC
  deltas: false
  context: false

backend: !new:fgmm_plugin.backends.Type2Backend
  estimator: !new:fgmm_plugin.T2FGMM
    n_components: 16
    uncertainty: variance
    k: 0.9

scorer: !new:fgmm_plugin.scoring.Scorer
  score_norm: t

checkpointer: !new:speechbrain.utils.checkpoints.Checkpointer
  checkpoints_dir: !ref <output_folder>/save
  recoverables:
    backend: !ref <backend>
    scorer: !ref <scorer>
