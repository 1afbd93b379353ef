# The most accurate system here that needs no pretrained weights: mixtures and supervectors on six views of the
# spectrum, fused with weights that follow each test's SNR. docs/best.md says what each piece adds.

seed: null  # null is the run's

n_components: 128  # at most, in mel; the other views have half as many
frames_per_component: 300  # less training speech gives mel and linear smaller UBMs
variance_floor: 0.01  # as a fraction of each feature's variance
bandwidth: 0.875  # of the band up to half the sample rate; codecs and resamplers cut or bend the rest
session_rank: 30  # in mel and linear; 0 switches their session compensation off
vector_rank: 40  # in the supervectors
fusion_shrink: 0.3  # development tests come from the enrolment recordings, so they overrate fragile views

gate: !new:fgmm_plugin.frontend.EnergyGate {range_db: 42}
ubm: !new:fgmm_plugin.GMM
  n_components: !ref <n_components>
  init_params: kmeans
  max_iter: 8
  variance_floor: !ref <variance_floor>
  random_state: !ref <seed>
small_ubm: !new:fgmm_plugin.GMM
  n_components: !ref (<n_components> + 1) // 2
  init_params: kmeans
  max_iter: 8
  variance_floor: !ref <variance_floor>
  random_state: !ref <seed>

# Simulated recordings, which stand in for the second session that background speakers lack.
sessions:
  - !new:fgmm_plugin.data.conditions.RandomChannel {copy: 1, spread: 8}
noises:
  - !new:fgmm_plugin.data.conditions.RandomChannel {copy: 3, spread: 1, snr: [5, 15]}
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
  share: [1.0, 0.8]

brief: !new:fgmm_plugin.backends.SupervectorBackend  # short frames, which ignore the pitch
  frontend: !new:fgmm_plugin.frontend.Cepstra
    n_coefficients: 20
    n_bands: 24
    f_min: 60
    frame_ms: 16
    c0: true
    deltas: 1
    bandwidth: !ref <bandwidth>
    vad: !ref <gate>
  estimator: !ref <small_ubm>
  rank: !ref <vector_rank>
  window_frames: 170
  max_training_pieces: 400
  augment: !ref <sessions>
  share: [1.0, 0.8]

shape: !new:fgmm_plugin.backends.SupervectorBackend  # about the recording's own mean, which no fixed filter changes
  frontend: !new:fgmm_plugin.frontend.Cepstra
    n_coefficients: 24
    n_bands: 28
    f_min: 60
    frame_ms: 12
    c0: true
    deltas: 1
    delta_frames: 3
    even_dynamics: true
    normalise: mean
    bandwidth: !ref <bandwidth>
    vad: !ref <gate>
  estimator: !ref <small_ubm>
  rank: !ref <vector_rank>
  n_spreads: 25
  limit: 2
  window_frames: 170
  max_training_pieces: 400
  augment: !ref <sessions>
  share: [1.0, 0.8]

linear: !new:fgmm_plugin.backends.SessionBackend  # detail at high frequencies, in quiet frames too
  frontend: !new:fgmm_plugin.frontend.Cepstra
    n_coefficients: 40
    n_bands: 64
    scale: linear
    bandwidth: !ref <bandwidth>
    vad: !new:fgmm_plugin.frontend.EnergyGate {range_db: 52}
  estimator: !ref <small_ubm>
  frames_per_component: !ref <frames_per_component>
  rank: !ref <session_rank>
  augment: !ref <sessions>
  share: [0.4, 0.6]

masked: !new:fgmm_plugin.backends.SupervectorBackend  # only what stands well above the noise
  frontend: !new:fgmm_plugin.frontend.Cepstra
    n_coefficients: 20
    n_bands: 24
    f_min: 60
    hop_ms: 12.5
    preemphasis: 0.0
    mask: !new:fgmm_plugin.frontend.NoiseMask {range_db: 30}
    c0: true
    deltas: 1
    bandwidth: !ref <bandwidth>
    vad: !ref <gate>
  estimator: !ref <small_ubm>
  rank: !ref <vector_rank>
  window_frames: 170
  max_training_pieces: 400
  augment: !ref <noises>
  share: [0.5, 2.0]

peaks: !new:fgmm_plugin.backends.MixtureBackend  # the highest peaks alone, with no compensation
  frontend: !new:fgmm_plugin.frontend.Cepstra
    n_coefficients: 24
    preemphasis: 0.0
    mask: !new:fgmm_plugin.frontend.NoiseMask {floor_db: 17, range_db: 15}
    bandwidth: !ref <bandwidth>
    vad: !ref <gate>
  estimator: !ref <small_ubm>
  relevance: 8
  share: [0.3, 1.8]

model: [!ref <mel>, !ref <brief>, !ref <shape>, !ref <linear>, !ref <masked>, !ref <peaks>]
