# t2_masked without its intervals: the same frames, noise subtraction and scoring. It shows what type-2 adds.

extends: t2_masked

intervals: false
