# A front end that gives just what verification_features.yaml computes in SpeechBrain's script.

features: !new:fgmm_plugin.frontend.ModuleFeatures
  module: !new:speechbrain.lobes.features.MFCC {n_mels: 40, n_mfcc: 24, deltas: false, context: false}
  as_recorded: true
  subtract_mean: true
