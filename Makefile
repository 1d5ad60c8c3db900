# make.py does the work, so that a machine with no make can run the same commands.
PYTHON ?= python3

.PHONY: setup demo test test-all lint types docs
setup demo test test-all lint types docs:
	@$(PYTHON) make.py $@ $(if $(GPU),--gpu $(GPU))
