# MFCC of the frames that pass an energy gate: 25 ms frames every 10 ms.

n_mfcc: 20
n_bands: 40
scale: mel  # or linear
f_min: 0.0  # Hz
f_max: null  # Hz; null takes bandwidth
bandwidth: 0.875  # of the band up to half the sample rate; codecs and resamplers cut or bend the rest
c0: false  # true puts c0 first
energy: false  # true puts the log energy first
deltas: 0  # 1 appends slopes, 2 their slopes too
normalise: none  # none, mean, mean_variance, sliding_mean, sliding_mean_variance or warp
normalise_seconds: 3.0  # the window of the last three
vad: !new:fgmm_plugin.frontend.EnergyGate {range_db: 35}  # energy, energy_zcr, rabiner_sambur, silero or null

features: !new:fgmm_plugin.frontend.Cepstra
  n_coefficients: !ref <n_mfcc>
  n_bands: !ref <n_bands>
  c0: !ref <c0>
  energy: !ref <energy>
  deltas: !ref <deltas>
  normalise: !ref <normalise>
  normalise_seconds: !ref <normalise_seconds>
  vad: !ref <vad>
  scale: !ref <scale>
  f_min: !ref <f_min>
  f_max: !ref <f_max>
  bandwidth: !ref <bandwidth>
