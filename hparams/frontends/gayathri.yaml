# Gayathri (2017): 13 MFCC of the voiced frames. The paper gives no frame or band sizes; these are the usual ones.

n_mfcc: 13
n_bands: 26
c0: false  # true puts c0 first
energy: false  # true puts the log energy first
deltas: 0  # 1 appends slopes, 2 their slopes too
normalise: none  # none, mean, mean_variance, sliding_mean, sliding_mean_variance or warp
normalise_seconds: 3.0  # the window of the last three
vad: !new:fgmm_plugin.frontend.EnergyZcrVAD  # energy, energy_zcr, rabiner_sambur, silero or null

features: !new:fgmm_plugin.frontend.Cepstra
  n_coefficients: !ref <n_mfcc>
  n_bands: !ref <n_bands>
  c0: !ref <c0>
  energy: !ref <energy>
  deltas: !ref <deltas>
  normalise: !ref <normalise>
  normalise_seconds: !ref <normalise_seconds>
  vad: !ref <vad>
