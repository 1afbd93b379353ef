system: !new:fgmm_plugin.system.System
  backends: !new:fgmm_plugin.backends.EmbeddingBackend
    comparer: cosine
    lda_dim: 150
    frontend: !new:fgmm_plugin.frontend.ToolkitFeatures
      subtract_mean: false
      module: !new:speechbrain.lobes.features.Fbank
        n_mels: 16
    encoder: !new:fgmm_plugin.backends.TrainedNetwork
      network: !new:speechbrain.lobes.models.Xvector.Xvector
        in_channels: 16
        activation: !name:torch.nn.LeakyReLU ''
        tdnn_blocks: 5
        tdnn_channels: [12, 12, 12, 12, 24]
        tdnn_kernel_sizes: [5, 3, 3, 1, 1]
        tdnn_dilations: [1, 2, 3, 1, 1]
        lin_neurons: 8
      epochs: 2
      steps: 40
      batch_size: 16
      crop_frames: 100
      learning_rate: 0.003
      seed: 0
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
