"""From facts to features, labels and training sets."""
