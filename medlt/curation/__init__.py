"""Which images deserve a second look: doubtful labels, twins, strays, and rare cases in an archive."""
