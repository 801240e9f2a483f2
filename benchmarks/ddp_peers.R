# One chain of an R sampler, for ddp_efficiency.py. Run in a scratch directory that holds
# data.csv (y first), rows.csv and grid.csv:
#
#     Rscript ddp_peers.R SAMPLER SEED N_WARMUP N_DRAWS THIN
#
# Prints the CPU seconds, and writes densities.bin: doubles of shape (draws, rows, grid).

arguments <- commandArgs(trailingOnly = TRUE)
sampler <- arguments[1]
counts <- as.integer(arguments[-1])
set.seed(counts[1])
read <- function(name) unname(as.matrix(read.csv(name, header = FALSE)))
data <- read("data.csv")
rows <- read("rows.csv")
grid <- as.vector(read("grid.csv"))
y <- data[, 1]
x <- data[, -1, drop = FALSE]
d <- ncol(data)
mcmc <- list(nburn = counts[2], nsave = counts[3], nskip = counts[4] - 1, ndisplay = 1e9)

# DPpackage leaves each draw's densities in a file of Fortran records, one for each row.
fortran_records <- function() {
  file <- file("dppackage1.out", "rb")
  on.exit(close(file))
  replicate(mcmc$nsave * nrow(rows), {
    size <- readBin(file, "integer")
    values <- readBin(file, "double", size / 8)
    readBin(file, "integer")
    values
  })
}

package <- if (sampler == "PYregression_ICS") "BNPmix" else "DPpackage"
suppressPackageStartupMessages(library(package, character.only = TRUE))
time <- system.time(fit <- switch(sampler,
  LDDPdensity = LDDPdensity(
    y ~ x, zpred = cbind(1, rows), grid = grid, mcmc = mcmc, state = NULL, status = TRUE,
    prior = list(alpha = 1, nu = d + 2, m0 = rep(0, d), S0 = diag(100, d), psiinv = diag(d),
                 tau1 = 6.01, taus1 = 6.01, taus2 = 2.01)
  ),
  DPcdensity = DPcdensity(
    y, x, xpred = rows, grid = grid, mcmc = mcmc, state = NULL, status = TRUE,
    prior = list(alpha = 1, nu1 = d + 2, nu2 = d + 2, m2 = colMeans(data), s2 = var(data) / 2,
                 psiinv2 = 2 * solve(var(data)), tau1 = 6.01, tau2 = 2.01)
  ),
  PYregression_ICS = PYregression(
    y, x, prior = list(hyper = FALSE), output = list(grid_x = rows, grid_y = grid),
    mcmc = list(nburn = counts[2], niter = counts[2] + counts[3], hyper = FALSE,
                print_message = FALSE)
  )
))
densities <- if (sampler == "PYregression_ICS") fit$density else fortran_records()
writeBin(as.vector(densities), "densities.bin")
cat("\n", time[["user.self"]] + time[["sys.self"]], "\n")
