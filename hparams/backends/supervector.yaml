# Session-compensated supervectors, compared by the cosine: the widest view of `ready`, trained on your own data.

seed: null  # null is the run's

n_components: 256  # at most; less training speech gives a smaller UBM
n_coarse: 8  # the UBM sees this many cepstra and as many slopes
session_rank: 60
bandwidth: 0.875  # of the band up to half the sample rate; codecs and resamplers cut or bend the rest

model: !new:fgmm_plugin.backends.SupervectorBackend
  frontend: !new:fgmm_plugin.frontend.Cepstra
    n_coefficients: 20
    n_bands: 24
    f_min: 60
    frame_ms: 12
    hop_ms: 6
    c0: true
    deltas: 1
    bandwidth: !ref <bandwidth>
    vad: !new:fgmm_plugin.frontend.EnergyGate {range_db: 40}
  estimator: !new:fgmm_plugin.GMM
    n_components: !ref <n_components>
    max_iter: 10
    variance_floor: 0.01
    random_state: !ref <seed>
  n_coarse: !ref <n_coarse>
  rank: !ref <session_rank>
  window_frames: 280
  augment:  # simulated recordings, which stand in for the second session that background speakers lack
    - !new:fgmm_plugin.data.conditions.RandomChannel {copy: 1, spread: 8}
    - !new:fgmm_plugin.data.conditions.RandomChannel {copy: 2, spread: 8}
