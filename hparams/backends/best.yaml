# The most accurate system here that needs no pretrained weights: session-compensated mixtures on several views
# of the spectrum, fused with weights that follow each test's SNR. docs/best.md says what each piece adds.

seed: null  # null is the run's

n_components: 256  # at most
frames_per_component: 300  # less training speech gives a smaller UBM
variance_floor: 0.01  # as a fraction of each feature's variance
bandwidth: 0.875  # of the band up to half the sample rate; codecs and resamplers cut or bend the rest
session_rank: 30  # 0 switches session compensation off
fusion_shrink: 0.3  # development tests come from the enrolment recordings, so they overrate fragile views

gate: !new:fgmm_plugin.frontend.EnergyGate {range_db: 42}
wide_gate: !new:fgmm_plugin.frontend.EnergyGate {range_db: 52}
ubm: !new:fgmm_plugin.GMM
  n_components: !ref <n_components>
  max_iter: 8
  variance_floor: !ref <variance_floor>
  random_state: !ref <seed>

# Simulated recordings, which stand in for the second session that background speakers lack.
sessions:
  - !new:fgmm_plugin.data.conditions.RandomChannel {copy: 1, spread: 8}
  - !new:fgmm_plugin.data.conditions.RandomChannel {copy: 2, spread: 8}
noises:
  - !new:fgmm_plugin.data.conditions.RandomChannel {copy: 3, spread: 1, snr: [5, 15]}
  - !new:fgmm_plugin.data.conditions.RandomChannel {copy: 4, spread: 1, snr: [5, 15]}
development:
  - !new:fgmm_plugin.data.conditions.RandomChannel {copy: 5}
  - !new:fgmm_plugin.data.conditions.RandomChannel {copy: 6, spread: 2, snr: [5, 15]}

mel: !new:fgmm_plugin.backends.SessionBackend  # the spectral envelope
  frontend: !new:fgmm_plugin.frontend.Cepstra
    n_coefficients: 30
    n_bands: 48
    bandwidth: !ref <bandwidth>
    vad: !ref <gate>
  estimator: !ref <ubm>
  frames_per_component: !ref <frames_per_component>
  rank: !ref <session_rank>
  augment: !ref <sessions>

harmonic: !new:fgmm_plugin.backends.SessionBackend  # long frames, which resolve the pitch
  frontend: !new:fgmm_plugin.frontend.Cepstra
    n_coefficients: 60
    n_bands: 80
    frame_ms: 50
    bandwidth: !ref <bandwidth>
    vad: !ref <gate>
  estimator: !ref <ubm>
  frames_per_component: !ref <frames_per_component>
  rank: !ref <session_rank>
  augment: !ref <sessions>

brief: !new:fgmm_plugin.backends.SessionBackend  # short frames, which ignore it
  frontend: !new:fgmm_plugin.frontend.Cepstra
    n_coefficients: 20
    n_bands: 28
    frame_ms: 12
    bandwidth: !ref <bandwidth>
    vad: !ref <wide_gate>
  estimator: !ref <ubm>
  frames_per_component: !ref <frames_per_component>
  rank: !ref <session_rank>
  augment: !ref <sessions>

linear: !new:fgmm_plugin.backends.SessionBackend  # detail at high frequencies
  frontend: !new:fgmm_plugin.frontend.Cepstra
    n_coefficients: 40
    n_bands: 64
    scale: linear
    bandwidth: !ref <bandwidth>
    vad: !ref <wide_gate>
  estimator: !ref <ubm>
  frames_per_component: !ref <frames_per_component>
  rank: !ref <session_rank>
  augment: !ref <sessions>

narrow: !new:fgmm_plugin.backends.SessionBackend  # the middle band, on which microphones agree best
  frontend: !new:fgmm_plugin.frontend.Cepstra
    n_coefficients: 24
    n_bands: 32
    f_min: 200
    f_max: 3800
    vad: !ref <gate>
  estimator: !ref <ubm>
  frames_per_component: !ref <frames_per_component>
  rank: !ref <session_rank>
  augment: !ref <sessions>

shape: !new:fgmm_plugin.backends.MixtureBackend  # covariances about the mean, which no fixed filter changes
  frontend: !new:fgmm_plugin.frontend.Cepstra
    n_coefficients: 30
    n_bands: 48
    normalise: mean
    bandwidth: !ref <bandwidth>
    vad: !ref <gate>
  estimator: !new:fgmm_plugin.GMM
    n_components: 16
    covariance_type: full
    max_iter: 8
    variance_floor: !ref <variance_floor>
    random_state: !ref <seed>
  adapt: mv
  relevance: 100
  share: [1.0, 0.5]

masked: !new:fgmm_plugin.backends.SessionBackend  # only the spectral peaks
  frontend: !new:fgmm_plugin.frontend.Cepstra
    n_coefficients: 30
    n_bands: 48
    preemphasis: 0.7
    mask: !new:fgmm_plugin.frontend.NoiseMask {range_db: 25}
    bandwidth: !ref <bandwidth>
    vad: !ref <gate>
  estimator: !ref <ubm>
  frames_per_component: !ref <frames_per_component>
  rank: !ref <session_rank>
  augment: !ref <sessions>

noisy: !new:fgmm_plugin.backends.SessionBackend  # the same, enrolled in noise
  frontend: !new:fgmm_plugin.frontend.Cepstra
    n_coefficients: 24
    preemphasis: 0.0
    mask: !new:fgmm_plugin.frontend.NoiseMask
    bandwidth: !ref <bandwidth>
    vad: !ref <gate>
  estimator: !ref <ubm>
  frames_per_component: !ref <frames_per_component>
  rank: !ref <session_rank>
  augment: !ref <noises>
  enrol_under: !ref <noises>
  share: [0.5, 2.0]

peaks: !new:fgmm_plugin.backends.MixtureBackend  # the highest peaks alone, with no compensation
  frontend: !new:fgmm_plugin.frontend.Cepstra
    n_coefficients: 24
    preemphasis: 0.0
    mask: !new:fgmm_plugin.frontend.NoiseMask {floor_db: 17, range_db: 15}
    bandwidth: !ref <bandwidth>
    vad: !ref <gate>
  estimator: !new:fgmm_plugin.GMM {n_components: 64, max_iter: 8, variance_floor: 0.01, random_state: !ref <seed>}
  relevance: 8
  share: [0.3, 2.0]

model: [!ref <mel>, !ref <harmonic>, !ref <brief>, !ref <linear>, !ref <narrow>, !ref <shape>, !ref <masked>, !ref <noisy>, !ref <peaks>]
