system: !new:fgmm_plugin.system.System
  backends: !new:fgmm_plugin.backends.EmbeddingBackend
    frontend: !new:fgmm_plugin.frontend.Cepstra
      n_coefficients: 6
      n_bands: 40
      deltas: 0
      normalise: none
      vad: !new:fgmm_plugin.frontend.EnergyGate {range_db: 35}
      scale: mel
    comparer: plda
    lda_dim: 6
    encoder: !new:fgmm_plugin.backends.IVector
      estimator: !new:fgmm_plugin.GMM
        n_components: 4
        covariance_type: diag
        init_params: kmeans
        max_iter: 50
        tol: 0.001
        variance_floor: 0.01
        random_state: 0
      rank: 8
      iterations: 8
    augment:
    - !new:fgmm_plugin.data.conditions.RandomChannel {copy: 1}
    - !new:fgmm_plugin.data.conditions.RandomChannel {copy: 2, snr: [10, 30]}
  score_norm: as
  cohort_size: 200
  cohort_top: 50
  fusion_shrink: 0.02
  development: []
  calibration: !new:fgmm_plugin.scoring.Calibration
    false_accept_rate: 0.01
    threshold_rule: false_accept_rate
    by_length: true
