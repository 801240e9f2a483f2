# One chain of ppmSuite's PPMx at its defaults, for ppmx.py:
#
#     Rscript ppmx_peer.R DATA_CSV SEED N_WARMUP N_DRAWS
#
# The file has y first. The last line printed is the CPU seconds, then each draw's cluster count.

arguments <- commandArgs(trailingOnly = TRUE)
counts <- as.integer(arguments[-1])
set.seed(counts[1])
data <- read.csv(arguments[1], header = FALSE, na.strings = "nan")
time <- system.time(fit <- ppmSuite::gaussian_ppmx(
  data[, 1], data[, -1, drop = FALSE], draws = counts[2] + counts[3], burn = counts[2], thin = 1
))
cat("\n", time[["user.self"]] + time[["sys.self"]], fit$nclus, "\n")
