# fgmm demo --backend examples/vq.yaml

codebook_size: 16

model: !new:vq.Codebooks
  frontend: !ref <features>
  size: !ref <codebook_size>
