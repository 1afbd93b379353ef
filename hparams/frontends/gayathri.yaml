# Gayathri (2017): 13 MFCC of the voiced frames. The paper gives no frame or band sizes; these are the usual ones.

n_mfcc: 13
n_bands: 26
deltas: 0  # 1 appends slopes, 2 their slopes too
normalise: none  # none, mean or mean_variance
vad: !new:fgmm_plugin.frontend.EnergyZcrVAD  # energy, energy_zcr, rabiner_sambur, silero or null

features: !new:fgmm_plugin.frontend.Cepstra
  n_coefficients: !ref <n_mfcc>
  n_bands: !ref <n_bands>
  deltas: !ref <deltas>
  normalise: !ref <normalise>
  vad: !ref <vad>
