# VoxCeleb1-O: the cleaned list of trials among VoxCeleb1's 40 test speakers.

trial_list: veri_test2.txt  # in the data folder or its meta/ folder, or a path
train_on: all  # vox1, vox2, all or none; never anyone who is in a trial
files_per_speaker: 20  # of each background speaker, spread over their videos; 0 is all
prepare: !name:fgmm_plugin.recipes.VoxCeleb.voxceleb_prepare.prepare_voxceleb
  trial_list: !ref <trial_list>
  train_on: !ref <train_on>
  files_per_speaker: !ref <files_per_speaker>
