# A frozen self-supervised encoder, pooled over every 2 s and whitened. docs/wav2vec2.md has the method.

source: facebook/wav2vec2-base-960h  # a wav2vec 2.0, WavLM or HuBERT model: its name on Hugging Face, or a folder
layers: [2, 3, 4]  # the transformer layers to pool, counted from 1
between_weight: 0.4  # how much of the between-speaker covariance is whitened too
prior_speakers: 60  # the covariance is drawn towards its diagonal, as if by so many more speakers

model: !new:fgmm_plugin.backends.Wav2Vec2Backend
  source: !ref <source>
  layers: !ref <layers>
  between_weight: !ref <between_weight>
  prior_speakers: !ref <prior_speakers>
  augment:  # a simulated second recording of each training speaker
    - !new:fgmm_plugin.data.conditions.RandomChannel {copy: 1, spread: 8}
