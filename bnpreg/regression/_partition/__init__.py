"""What PPMx and VDLReg share: partitions that favour clusters of similar rows."""
