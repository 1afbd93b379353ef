# SpeechBrain's x-vector network, trained on the background speakers. xvector_pretrained.yaml has the full sizes.

seed: null  # null is the run's

n_mels: 40
channels: [128, 128, 128, 128, 384]  # each layer's width
embedding_size: 128
subtract_mean: false  # from each utterance's features; true suits long tests over varied channels
epochs: 12
steps: 150  # batches an epoch
batch_size: 32
crop_frames: 100
learning_rate: 0.003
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
  frontend: !new:fgmm_plugin.frontend.ToolkitFeatures
    subtract_mean: !ref <subtract_mean>
    module: !new:speechbrain.lobes.features.Fbank
      n_mels: !ref <n_mels>
  encoder: !new:fgmm_plugin.backends.TrainedNetwork
    network: !ref <network>
    epochs: !ref <epochs>
    steps: !ref <steps>
    batch_size: !ref <batch_size>
    crop_frames: !ref <crop_frames>
    learning_rate: !ref <learning_rate>
    seed: !ref <seed>
  augment:
    - !new:fgmm_plugin.data.conditions.RandomChannel {copy: 1}
    - !new:fgmm_plugin.data.conditions.RandomChannel {copy: 2, snr: [10, 30]}
