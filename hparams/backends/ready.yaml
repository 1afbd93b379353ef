# Trained on open corpora and shipped with the package; it learns nothing from your data. See docs/ready.md.
# The views are those that the weights were trained for, so a change to them needs recipes/ready.

weights: [ready]  # shipped names or .safetensors files, each loaded over those before it
lowest_rate_wins: false  # it takes each recording in whatever band it has

gate: !new:fgmm_plugin.frontend.EnergyGate {range_db: 40}
large_ubm: !new:fgmm_plugin.GMM {n_components: 256, max_iter: 10, variance_floor: 0.01, random_state: 0}
small_ubm: !new:fgmm_plugin.GMM {n_components: 128, max_iter: 10, variance_floor: 0.01, random_state: 0}

brief: !new:fgmm_plugin.backends.View  # short frames, which ignore the pitch
  backend: !new:fgmm_plugin.backends.SupervectorBackend
    estimator: !ref <large_ubm>
    window_frames: 280
    frontend: !new:fgmm_plugin.frontend.Cepstra
      n_coefficients: 20
      n_bands: 24
      f_min: 60
      f_max: 7000
      frame_ms: 12
      hop_ms: 6
      c0: true
      deltas: 1
      vad: !ref <gate>

high: !new:fgmm_plugin.backends.View  # the upper formants, which rooms and words change least
  backend: !new:fgmm_plugin.backends.SupervectorBackend
    estimator: !ref <small_ubm>
    n_coarse: 5
    window_frames: 210
    frontend: !new:fgmm_plugin.frontend.Cepstra
      n_coefficients: 18
      n_bands: 24
      scale: linear
      f_min: 1800
      f_max: 7000
      frame_ms: 16
      hop_ms: 8
      c0: true
      deltas: 1
      vad: !ref <gate>

shape: !new:fgmm_plugin.backends.View  # about the recording's own mean, which no fixed filter changes
  backend: !new:fgmm_plugin.backends.SupervectorBackend
    estimator: !ref <small_ubm>
    n_spreads: 21
    window_frames: 170
    frontend: !new:fgmm_plugin.frontend.Cepstra
      n_coefficients: 20
      n_bands: 24
      f_min: 60
      f_max: 7000
      normalise: mean
      c0: true
      deltas: 1
      vad: !ref <gate>

narrow: !new:fgmm_plugin.backends.View  # the band of a telephone
  is_wide: false
  backend: !new:fgmm_plugin.backends.SupervectorBackend
    estimator: !ref <large_ubm>
    n_spreads: 17
    window_frames: 210
    frontend: !new:fgmm_plugin.frontend.Cepstra
      n_coefficients: 16
      n_bands: 20
      f_min: 270
      f_max: 3500
      frame_ms: 16
      hop_ms: 8
      c0: true
      deltas: 1
      vad: !ref <gate>

peaks: !new:fgmm_plugin.backends.View  # the same band, without what noise can hide
  is_wide: false
  backend: !new:fgmm_plugin.backends.SupervectorBackend
    estimator: !ref <small_ubm>
    window_frames: 170
    frontend: !new:fgmm_plugin.frontend.Cepstra
      n_coefficients: 20
      n_bands: 24
      scale: linear
      f_min: 270
      f_max: 3500
      mask: !new:fgmm_plugin.frontend.NoiseMask {range_db: 35}
      c0: true
      deltas: 1
      vad: !ref <gate>

further_views: {}  # by name, for a file that extends this one

model: !new:fgmm_plugin.backends.ReadyBackend
  weights: !ref <weights>
  further_views: !ref <further_views>
  views: {brief: !ref <brief>, high: !ref <high>, shape: !ref <shape>, narrow: !ref <narrow>, peaks: !ref <peaks>}
