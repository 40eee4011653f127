"""Makes many temporary arrays, and keeps a few."""
import numpy

kept = []
for size in range(20000, 26000):
    values = numpy.arange(size, dtype=float)
    smoothed = (values[1:] + values[:-1]) / 2 * values[1:]
    if size % 16 == 0:
        kept.append(numpy.sort(smoothed))
