# Gayathri (2017): a UBM of 10 components with MAP adaptation, the GLM and T-norm.

dialects: []  # such as [dr1, dr2]; all if empty
sex: both  # f, m or both
n_speakers: null  # null takes the disc's TEST speakers or, without any, every second speaker
closed_set: false
prepare: !name:fgmm_plugin.recipes.TIMIT.timit_prepare.prepare_timit
  dialects: !ref <dialects>
  sex: !ref <sex>
  n_speakers: !ref <n_speakers>
  closed_set: !ref <closed_set>

frontend: gayathri
score_norm: t
threshold_rule: mean
calibrate_by_length: false
mixtures:
  n_components: 10
  adapt: m

backends: [gmm, t2_um, t2_uv]
published:
  source: Gayathri (2017), on five women of TIMIT's dr1
  percent:
    gmm 10: {eer: 16.0}
    t2_um 10: {eer: 14.2}
    t2_uv 10: {eer: 13.9}
