# VoxCeleb1-H: the cleaned list of trials within one nationality and sex, which leaves VoxCeleb2 to train on.

extends: default.yaml
trial_list: list_test_hard2.txt
