system: !new:fgmm_plugin.system.System
  backends: !new:fgmm_plugin.backends.SessionBackend
    frontend: !new:fgmm_plugin.frontend.Cepstra {n_coefficients: 6}
    estimator: !new:fgmm_plugin.GMM {n_components: 4}
    rank: 2
  score_norm: auto
  cohort_size: 200
  cohort_top: 50
  fusion_shrink: 0.02
  development: []
  calibration: !new:fgmm_plugin.scoring.Calibration
    false_accept_rate: 0.01
    threshold_rule: false_accept_rate
    by_length: true
