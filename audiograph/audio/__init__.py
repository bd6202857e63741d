"""From files to windows of samples, and from samples to spectrograms."""
