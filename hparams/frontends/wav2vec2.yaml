# The frames of a frozen self-supervised encoder, one every 20 ms, reduced to a size that a mixture can take.

source: facebook/wav2vec2-base-960h  # a wav2vec 2.0, WavLM or HuBERT model: its name on Hugging Face, or a folder
layer: 3  # the transformer layer, counted from 1
n_features: 100

features: !new:fgmm_plugin.frontend.Wav2Vec2Frames
  source: !ref <source>
  layer: !ref <layer>
  n_features: !ref <n_features>
