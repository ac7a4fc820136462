"""What `medlt bench` shows: methods over seeds, against the baseline."""
