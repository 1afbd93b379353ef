# Fuzzy Gaussian mixtures (Tran, Le and Wagner, 1998).

extends: gmm

m: null  # the degree of fuzziness; null chooses it from the data, through tau
tau: 0.5  # m is 1 + tau / (the median distance to the nearest component)
distance: unit_free  # or paper
membership: fuzzy  # fuzzy, noise or entropy
noise_quantile: 0.99  # for noise membership: how far away the outlier cluster is
temperature: 1.2  # for entropy membership

estimator: !new:fgmm_plugin.FGMM
  m: !ref <m>
  tau: !ref <tau>
  distance: !ref <distance>
  membership: !ref <membership>
  noise_quantile: !ref <noise_quantile>
  temperature: !ref <temperature>
