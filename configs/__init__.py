"""The shipped configs: one YAML file an experiment, whose first line says what it is."""
