system: !new:fgmm_plugin.system.System
  backends:
  - !new:fgmm_plugin.backends.Type2Backend
    frontend: &id001 !new:fgmm_plugin.frontend.Cepstra
      n_coefficients: 6
      n_bands: 40
      deltas: 0
      normalise: none
      vad: !new:fgmm_plugin.frontend.EnergyGate {range_db: 35}
      scale: mel
      f_min: 0.0
      f_max:
      bandwidth: 0.875
    estimator: !new:fgmm_plugin.T2FGMM
      n_components: 4
      covariance_type: diag
      init_params: kmeans
      max_iter: 50
      tol: 0.001
      variance_floor: 0.01
      random_state: 0
      m:
      tau: 0.5
      distance: unit_free
      membership: fuzzy
      noise_quantile: 0.99
      temperature: 1.2
      uncertainty: variance
      fuzzy: false
    adapt: auto
    relevance: 16.0
    scoring: exact
    top: 5
    k:
    k_grid: [0.95, 0.9, 0.8, 0.7, 0.5]
  - !new:fgmm_plugin.backends.EmbeddingBackend
    frontend: *id001
    comparer: cosine
    lda_dim: 150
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
  score_norm: auto
  cohort_size: 200
  cohort_top: 50
  fusion_shrink: 0.02
  development: []
  calibration: !new:fgmm_plugin.scoring.Calibration
    false_accept_rate: 0.01
    threshold_rule: false_accept_rate
    by_length: true
