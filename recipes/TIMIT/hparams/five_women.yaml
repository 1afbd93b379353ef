# The paper's own speakers: the first five women of dialect region 1. It needs the full disc.

extends: paper.yaml
dialects: [dr1]
sex: f
n_speakers: 5
