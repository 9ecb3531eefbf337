"""Each pipeline is one module, whose nodes call the packages below and import the heavy ones late."""
