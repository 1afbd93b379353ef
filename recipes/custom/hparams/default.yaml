# Your own data. The defaults in hparams/defaults.yaml are this recipe's; any of them can be set here.

# What runs in place of gmm if no back-end is named, and no setting is given that needs training.
suggested_backend: !name:fgmm_plugin.recipes.custom.custom_prepare.default_backend
