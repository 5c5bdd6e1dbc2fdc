family: independent
alpha: null  # added to the counts of ones and of zeros [1]
