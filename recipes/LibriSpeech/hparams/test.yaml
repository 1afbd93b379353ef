# The custom recipe's settings, on 29 readers of test-clean, to publish figures on.

enrol_every: 1  # 2 leaves half of the tested readers unenrolled
prepare: !name:fgmm_plugin.recipes.LibriSpeech.librispeech_prepare.prepare_librispeech
  enrol_every: !ref <enrol_every>
  protocol: test
