"""Gates: the blocks that supply mixture weights."""
