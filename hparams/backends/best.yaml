model: !new:fgmm_plugin.backends.MixtureBackend
  frontend: !ref <features>
  estimator: !new:fgmm_plugin.GMM {n_components: 8}
