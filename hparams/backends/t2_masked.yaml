# Type-2 mixtures on log-mel cells, each with an interval from the recording's own noise and band.
# For noisy and telephone tests; see docs/masked.md.

seed: null  # null is the run's

n_bands: 48
frame_ms: 32.0
clean_db: 7.0  # a cell this far above the noise is a point
floor_db: 50.0  # how far under the recording's level an interval can reach
intervals: true  # false takes every cell as a point, after the same noise subtraction

n_components: 512  # at most
frames_per_component: 100  # less training speech gives a smaller UBM
init_params: kmeans
max_iter: 8
variance_floor: 0.01  # as a fraction of each feature's variance
fuzzy: false  # true trains the UBM as an FGMM
m: null  # with fuzzy: the degree of fuzziness; null chooses it from the data
k: 0.0  # widens every interval by this many standard deviations
relevance: 16.0  # MAP's relevance factor
top: 8  # components a frame
temperature: 4.0  # softens a frame's shares of them
channel_db: 0.3  # the prior spread of a recording's gain and tilt; 0 leaves them in

# The GLM and the calibration must see wide intervals too.
development:
  - !new:fgmm_plugin.data.conditions.RandomChannel {copy: 6, spread: 2, snr: [5, 15]}
  - !new:fgmm_plugin.data.conditions.Telephone {}

cells: !new:fgmm_plugin.frontend.IntervalBands
  n_bands: !ref <n_bands>
  frame_ms: !ref <frame_ms>
  clean_db: !ref <clean_db>
  floor_db: !ref <floor_db>
  intervals: !ref <intervals>

estimator: !new:fgmm_plugin.T2FGMM
  n_components: !ref <n_components>
  init_params: !ref <init_params>
  max_iter: !ref <max_iter>
  variance_floor: !ref <variance_floor>
  fuzzy: !ref <fuzzy>
  m: !ref <m>
  k: !ref <k>
  random_state: !ref <seed>

model: !new:fgmm_plugin.backends.MaskedBackend
  frontend: !ref <cells>
  estimator: !ref <estimator>
  frames_per_component: !ref <frames_per_component>
  relevance: !ref <relevance>
  top: !ref <top>
  temperature: !ref <temperature>
  channel_db: !ref <channel_db>
