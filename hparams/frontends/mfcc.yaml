# MFCC of the frames that pass an energy gate: 25 ms frames every 10 ms.

n_mfcc: 20
n_bands: 40
scale: mel  # or linear
f_min: 0.0  # Hz
f_max: null  # Hz; null takes bandwidth
bandwidth: 0.875  # of the band up to half the sample rate; codecs and resamplers cut or bend the rest
deltas: 0  # 1 appends slopes, 2 their slopes too
normalise: none  # none, mean or mean_variance
vad: !new:fgmm_plugin.frontend.EnergyGate {range_db: 35}  # energy, energy_zcr, rabiner_sambur, silero or null

features: !new:fgmm_plugin.frontend.Cepstra
  n_coefficients: !ref <n_mfcc>
  n_bands: !ref <n_bands>
  deltas: !ref <deltas>
  normalise: !ref <normalise>
  vad: !ref <vad>
  scale: !ref <scale>
  f_min: !ref <f_min>
  f_max: !ref <f_max>
  bandwidth: !ref <bandwidth>
