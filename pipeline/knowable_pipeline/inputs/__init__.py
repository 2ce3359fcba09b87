"""What models learn from and forecast with: features, labels and training sets, worked out from the archive's facts."""
