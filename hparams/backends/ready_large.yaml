# `ready` with a further view from wav2vec 2.0, which is downloaded on first use. See docs/ready.md.

extends: ready
weights: [ready, ready_large]  # shipped names or .safetensors files, each loaded over those before it
source: facebook/wav2vec2-base-960h  # its name on Hugging Face, or a folder with a copy

further_views:
  encoded: !new:fgmm_plugin.backends.View
    backend: !new:fgmm_plugin.backends.Wav2Vec2Backend {source: !ref <source>}
