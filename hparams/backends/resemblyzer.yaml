# Resemblyzer's pretrained voice encoder. Any callable from a waveform to a vector can take its place.

comparer: raw_cosine  # cosine, raw_cosine or plda

model: !new:fgmm_plugin.backends.EmbeddingBackend
  frontend: !new:fgmm_plugin.frontend.Waveform {sample_rate: 16000, as_recorded: true}
  piece_frames: 32000
  window_pieces: 60  # the makers encode a recording whole, so only a very long one is cut
  comparer: !ref <comparer>
  encoder: !new:fgmm_plugin.backends.FunctionEncoder
    function: !new:fgmm_plugin.backends.Resemblyzer {preprocessing: makers}
