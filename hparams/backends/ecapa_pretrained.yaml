# SpeechBrain's ECAPA-TDNN with its published VoxCeleb weights.

source: speechbrain/spkrec-ecapa-voxceleb  # or a folder that holds embedding_model.ckpt
n_mels: 80
channels: [1024, 1024, 1024, 1024, 3072]  # each layer's width
attention_channels: 128
embedding_size: 192
comparer: raw_cosine  # cosine, raw_cosine or plda
lda_dim: 150  # for plda

network: !new:speechbrain.lobes.models.ECAPA_TDNN.ECAPA_TDNN
  input_size: !ref <n_mels>
  channels: !ref <channels>
  kernel_sizes: [5, 3, 3, 3, 1]
  dilations: [1, 2, 3, 4, 1]
  attention_channels: !ref <attention_channels>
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
