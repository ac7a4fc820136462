"""One module for each command, holding the public function of the same name."""
