"""One file for each family of networks. Each defines `FAMILY`, and is found without being listed."""
