# VoxCeleb1-E: the cleaned list of trials among all of VoxCeleb1, which leaves VoxCeleb2 to train on.

extends: default.yaml
trial_list: list_test_all2.txt
