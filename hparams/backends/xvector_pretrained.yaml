# SpeechBrain's x-vector network with its published VoxCeleb weights.

source: speechbrain/spkrec-xvect-voxceleb  # or a folder that holds embedding_model.ckpt
n_mels: 24
channels: [512, 512, 512, 512, 1500]  # each layer's width
embedding_size: 512
comparer: cosine  # cosine, raw_cosine or plda
lda_dim: 150  # for plda

network: !new:speechbrain.lobes.models.Xvector.Xvector
  in_channels: !ref <n_mels>
  activation: !name:torch.nn.LeakyReLU
  tdnn_blocks: 5
  tdnn_channels: !ref <channels>
  tdnn_kernel_sizes: [5, 3, 3, 1, 1]
  tdnn_dilations: [1, 2, 3, 1, 1]
  lin_neurons: !ref <embedding_size>

model: !new:fgmm_plugin.backends.EmbeddingBackend
  comparer: !ref <comparer>
  lda_dim: !ref <lda_dim>
  window_pieces: 60  # the makers encode a recording whole, so only a very long one is cut
  frontend: !new:fgmm_plugin.frontend.ToolkitFeatures
    subtract_mean: true
    as_recorded: true
    module: !new:speechbrain.lobes.features.Fbank
      n_mels: !ref <n_mels>
  encoder: !new:fgmm_plugin.backends.PretrainedNetwork
    network: !ref <network>
    source: !ref <source>
