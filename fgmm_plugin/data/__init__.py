"""Audio, lists, trials, test conditions and the feature store."""
