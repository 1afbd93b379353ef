# Linear-frequency cepstra: mfcc with bands of equal width, which resolve the upper formants better.

extends: mfcc
scale: linear
