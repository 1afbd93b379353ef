# Type-2 fuzzy mixtures with uncertain means (Gayathri, 2017).

extends: fgmm

k: null  # the means are uncertain by k standard deviations; null chooses from k_grid, on development trials
k_grid: [0.05, 0.1, 0.25, 0.5, 1.0]
k_from_counts: false  # true gives each component less uncertainty the more enrolment frames it has
fuzzy: false  # true puts the bounds around an FGMM, which takes m and the rest of fgmm's settings

estimator: !new:fgmm_plugin.T2FGMM
  uncertainty: mean
  fuzzy: !ref <fuzzy>

model: !new:fgmm_plugin.backends.Type2Backend
  estimator: !ref <estimator>
  k: !ref <k>
  k_grid: !ref <k_grid>
  k_from_counts: !ref <k_from_counts>
