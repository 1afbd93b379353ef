system: !new:fgmm_plugin.system.System
  backends: !new:fgmm_plugin.backends.Type2Backend
    frontend: !new:fgmm_plugin.frontend.Cepstra
      n_coefficients: 6
      n_bands: 40
      deltas: 0
      normalise: none
      vad: !new:fgmm_plugin.frontend.EnergyGate {range_db: 35}
      scale: mel
    estimator: !new:fgmm_plugin.T2FGMM
      n_components: 4
      covariance_type: diag
      init_params: kmeans
      max_iter: 50
      tol: 0.001
      variance_floor: 0.01
      random_state: 0
      uncertainty: mean
      fuzzy: false
    adapt: auto
    relevance: 16.0
    scoring: exact
    top: 5
    k:
    k_grid: [0.05, 0.1, 0.25, 0.5, 1.0]
    k_from_counts: true
  score_norm: t
  cohort_size: 200
  cohort_top: 50
  fusion_shrink: 0.02
  development: []
  calibration: !new:fgmm_plugin.scoring.Calibration
    false_accept_rate: 0.01
    threshold_rule: false_accept_rate
    by_length: true
