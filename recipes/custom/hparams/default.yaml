# Your own data. The defaults in hparams/defaults.yaml are this recipe's; any of them can be set here.

backend: gmm
