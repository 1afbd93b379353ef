# The custom recipe's settings, on AN4.

prepare: !name:fgmm_plugin.recipes.AN4.an4_prepare.prepare_an4
