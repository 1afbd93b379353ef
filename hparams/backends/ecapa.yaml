# SpeechBrain's ECAPA-TDNN, trained on the background speakers. ecapa_pretrained.yaml has the full sizes.

seed: null  # null is the run's

n_mels: 40
channels: [96, 96, 96, 96, 288]  # each layer's width
attention_channels: 48
embedding_size: 128
subtract_mean: false  # from each utterance's features; true suits long tests over varied channels
epochs: 12
steps: 100  # batches an epoch
batch_size: 32
crop_frames: 100
learning_rate: 0.003
comparer: cosine  # cosine, raw_cosine or plda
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
