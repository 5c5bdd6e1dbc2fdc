import statistics
import time
import timeit


def median_seconds(work, repeats):
    time.sleep(0.5)  # lets another library's threads stop spinning
    work()
    return statistics.median(timeit.repeat(work, number=1, repeat=repeats))
