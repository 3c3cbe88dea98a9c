"""What the Python suites share: e2e, authoring, scaffold and bench. The scripts in hack/ put it on their path."""
