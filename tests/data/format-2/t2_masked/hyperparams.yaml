system: !new:fgmm_plugin.system.System
  backends: !new:fgmm_plugin.backends.MaskedBackend
    frontend: !new:fgmm_plugin.frontend.IntervalBands
      n_bands: 12
      frame_ms: 32.0
      clean_db: 7.0
      floor_db: 50.0
      intervals: true
    estimator: !new:fgmm_plugin.T2FGMM
      n_components: 4
      max_iter: 8
      variance_floor: 0.01
      fuzzy: false
      m:
      k: 0.0
      random_state: 0
    frames_per_component: 100
    relevance: 16.0
    top: 2
    temperature: 4.0
    channel_db: 0.3
  score_norm: auto
  cohort_size: 200
  cohort_top: 50
  fusion_shrink: 0.02
  development:
  - !new:fgmm_plugin.data.conditions.RandomChannel {copy: 6, spread: 2, snr: [5, 15]}
  - !new:fgmm_plugin.data.conditions.Telephone {}
  calibration: !new:fgmm_plugin.scoring.Calibration
    false_accept_rate: 0.01
    threshold_rule: false_accept_rate
    by_length: true
