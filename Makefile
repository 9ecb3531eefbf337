# make.py has the commands, and says what each does.
PYTHON ?= python3
COMMANDS := run test test-slow test-gpu gpu-bundle bench lint install

.PHONY: $(COMMANDS)
$(COMMANDS):
	$(PYTHON) make.py $@
