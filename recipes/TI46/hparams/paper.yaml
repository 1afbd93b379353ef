# Tran, Le and Wagner (1998): one mixture a speaker, trained from random memberships.

words: commands  # commands, digits or both
prepare: !name:fgmm_plugin.recipes.TI46.ti46_prepare.prepare_ti46
  words: !ref <words>

frontend: tran
score_norm: posterior
calibrate_by_length: false
mixtures:
  n_components: 32
  components: [32, 64, 128]
  adapt: none
  init_params: random
  max_iter: 100
fgmm:
  distance: paper
  m: null  # the paper gives none, so it is chosen from the data; 1.05, from later work, can collapse the components

backends: [gmm, fgmm]
published:
  source: Tran, Le and Wagner (1998), on TI46
  percent:
    gmm 32: {identification_error: 22.53, eer: 6.45}
    fgmm 32: {identification_error: 22.05, eer: 6.03}
    gmm 64: {identification_error: 18.59, eer: 4.89}
    fgmm 64: {identification_error: 16.48, eer: 4.12}
    gmm 128: {identification_error: 14.97, eer: 3.75}
    fgmm 128: {identification_error: 12.63, eer: 3.75}
