# Trained on open corpora and shipped with the package; it learns nothing from your data. See docs/ready.md.
# The views are those that the weights were trained for, so a change to them needs recipes/ready.

weights: [ready]  # shipped names or .safetensors files, each loaded over those before it
lowest_rate_wins: false  # it takes each recording in whatever band it has

gate: !new:fgmm_plugin.frontend.EnergyGate {range_db: 40}
ubm: !new:fgmm_plugin.GMM {n_components: 128, max_iter: 10, variance_floor: 0.01, init_params: kmeans, random_state: 0}
small_ubm: !new:fgmm_plugin.GMM {n_components: 12, max_iter: 10, variance_floor: 0.01, init_params: kmeans, random_state: 0}
rank: 90
small_rank: 40
limit: 2
short_frames: !new:fgmm_plugin.frontend.Cepstra
  n_coefficients: 20
  n_bands: 24
  f_min: 60
  f_max: 7000
  frame_ms: 12
  hop_ms: 8
  c0: true
  deltas: 1
  even_dynamics: true
  vad: !ref <gate>

shape: !new:fgmm_plugin.backends.SessionView  # covariances, which channels move least
  backend: !new:fgmm_plugin.backends.EmbeddingBackend
    encoder: !new:fgmm_plugin.backends.CovarianceSupervector
      estimator: !ref <small_ubm>
      rank: !ref <small_rank>
      limit: !ref <limit>
      session_frames: 375
    piece_frames: 212
    window_pieces: 1
    max_training_pieces: 2000
    frontend: !ref <short_frames>

brief: !new:fgmm_plugin.backends.SessionView  # short frames, which ignore the pitch
  backend: !new:fgmm_plugin.backends.SupervectorBackend
    estimator: !ref <ubm>
    rank: !ref <rank>
    limit: !ref <limit>
    window_frames: 210
    session_frames: 375
    frontend: !ref <short_frames>

pulse: !new:fgmm_plugin.backends.SessionView  # frames of about one glottal pulse
  backend: !new:fgmm_plugin.backends.SupervectorBackend
    estimator: !ref <ubm>
    n_spreads: 42
    rank: !ref <rank>
    limit: !ref <limit>
    window_frames: 570
    session_frames: 1000
    frontend: !new:fgmm_plugin.frontend.Cepstra
      n_coefficients: 20
      n_bands: 22
      scale: linear
      f_min: 60
      f_max: 7000
      frame_ms: 6
      hop_ms: 3
      c0: true
      deltas: 1
      delta_frames: 3
      even_dynamics: true
      vad: !ref <gate>

phase: !new:fgmm_plugin.backends.SessionView  # parts of a pulse: how the spectrum changes as the glottis opens and shuts
  backend: !new:fgmm_plugin.backends.SupervectorBackend
    estimator: !ref <ubm>
    n_coarse: 6
    rank: !ref <rank>
    limit: !ref <limit>
    window_frames: 850
    session_frames: 1500
    frontend: !new:fgmm_plugin.frontend.Cepstra
      n_coefficients: 13
      n_bands: 14
      scale: linear
      f_min: 60
      f_max: 7000
      frame_ms: 4
      hop_ms: 2
      c0: true
      deltas: 1
      delta_frames: 3
      even_dynamics: true
      vad: !ref <gate>

narrow: !new:fgmm_plugin.backends.SessionView  # covariances in the band of a telephone
  is_wide: false
  backend: !new:fgmm_plugin.backends.EmbeddingBackend
    encoder: !new:fgmm_plugin.backends.CovarianceSupervector
      estimator: !ref <small_ubm>
      rank: !ref <small_rank>
      limit: !ref <limit>
      session_frames: 500
    piece_frames: 283
    window_pieces: 1
    max_training_pieces: 2000
    frontend: !new:fgmm_plugin.frontend.Cepstra
      n_coefficients: 16
      n_bands: 20
      f_min: 250
      f_max: 3600
      frame_ms: 12
      hop_ms: 6
      scale: linear
      delta_frames: 3
      c0: true
      deltas: 1
      even_dynamics: true
      vad: !ref <gate>

narrow_pulse: !new:fgmm_plugin.backends.SessionView  # single pulses in that band
  is_wide: false
  backend: !new:fgmm_plugin.backends.SupervectorBackend
    estimator: !ref <ubm>
    n_spreads: 30
    rank: !ref <rank>
    limit: !ref <limit>
    window_frames: 570
    session_frames: 1000
    frontend: !new:fgmm_plugin.frontend.Cepstra
      n_coefficients: 14
      n_bands: 15
      scale: linear
      f_min: 250
      f_max: 3600
      frame_ms: 7
      hop_ms: 3
      c0: true
      deltas: 1
      delta_frames: 3
      even_dynamics: true
      vad: !ref <gate>

peaks: !new:fgmm_plugin.backends.SessionView  # that band, without what noise can hide
  is_wide: false
  backend: !new:fgmm_plugin.backends.SupervectorBackend
    estimator: !ref <ubm>
    rank: !ref <rank>
    limit: !ref <limit>
    window_frames: 210
    session_frames: 375
    frontend: !new:fgmm_plugin.frontend.Cepstra
      n_coefficients: 20
      n_bands: 24
      scale: linear
      f_min: 270
      f_max: 3500
      frame_ms: 20
      hop_ms: 8
      mask: !new:fgmm_plugin.frontend.NoiseMask {range_db: 35}
      c0: true
      deltas: 1
      even_dynamics: true
      vad: !ref <gate>

further_views: {}  # by name, for a file that extends this one

model: !new:fgmm_plugin.backends.ReadyBackend
  weights: !ref <weights>
  further_views: !ref <further_views>
  views:
    shape: !ref <shape>
    brief: !ref <brief>
    pulse: !ref <pulse>
    phase: !ref <phase>
    narrow: !ref <narrow>
    narrow_pulse: !ref <narrow_pulse>
    peaks: !ref <peaks>
