# Tran, Le and Wagner (1998): 256-sample frames every 100 samples, and 46 bands that are 110 mel wide.

sample_rate: 12500
n_mfcc: 20
n_bands: 46
c0: false  # true puts c0 first
energy: false  # true puts the log energy first
deltas: 0  # 1 appends slopes, 2 their slopes too
normalise: none  # none, mean, mean_variance, sliding_mean, sliding_mean_variance or warp
normalise_seconds: 3.0  # the window of the last three
vad: !new:fgmm_plugin.frontend.RabinerSambur  # energy, energy_zcr, rabiner_sambur, silero or null

features: !new:fgmm_plugin.frontend.Cepstra
  n_coefficients: !ref <n_mfcc>
  n_bands: !ref <n_bands>
  c0: !ref <c0>
  energy: !ref <energy>
  deltas: !ref <deltas>
  normalise: !ref <normalise>
  normalise_seconds: !ref <normalise_seconds>
  vad: !ref <vad>
  frame_ms: 20.48
  hop_ms: 8.0
  preemphasis: 0.9
  f_max: 6238.0  # 47 x 55 mel
