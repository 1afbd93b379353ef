# Type-2 fuzzy mixtures with uncertain variances (Gayathri, 2017).

extends: fgmm

k: null  # a deviation lies between k sigma and sigma / k; null chooses from k_grid, on development trials
k_grid: [0.95, 0.9, 0.8, 0.7, 0.5]
fuzzy: false  # true puts the bounds around an FGMM, which takes m and the rest of fgmm's settings

estimator: !new:fgmm_plugin.T2FGMM
  uncertainty: variance
  fuzzy: !ref <fuzzy>

model: !new:fgmm_plugin.backends.Type2Backend
  estimator: !ref <estimator>
  k: !ref <k>
  k_grid: !ref <k_grid>
