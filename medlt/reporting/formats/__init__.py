"""One file for each way to render the sections of a report."""
