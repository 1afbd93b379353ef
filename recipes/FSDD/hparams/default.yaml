# The custom recipe's settings, on FSDD.

prepare: !name:fgmm_plugin.recipes.FSDD.fsdd_prepare.prepare_fsdd
