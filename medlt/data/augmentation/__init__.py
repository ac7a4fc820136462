"""Random changes to a whole batch on its own device, with a separate draw for each image."""
