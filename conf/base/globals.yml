# The places of a run. Change them with --params, or in conf/local/globals.yml.
source: null  # The user's data; null is the synthetic sample field.
test: null    # A separate test set.
output: data  # The root of everything written.
