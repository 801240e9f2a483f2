"""The joint model of Müller, Erkanli and West: a DP mixture of normals for (x, y)."""
