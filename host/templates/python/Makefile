# Uses the componentize-py on PATH, or else installs one in .venv.
BUILDER := $(or $(shell command -v componentize-py),.venv/bin/componentize-py)

COMPONENT: app.py wit/kubewright.wit | $(BUILDER)
	$(BUILDER) --wit-path wit --world controller componentize app --output $@

.venv/bin/componentize-py: requirements.txt
	python3 -m venv .venv
	.venv/bin/pip install --requirement requirements.txt

.PHONY: test bindings

test: COMPONENT
	kubewright module test .

# The package wit_world, for editors and type checkers. The build does not need it.
bindings: | $(BUILDER)
	$(BUILDER) --wit-path wit --world controller bindings bindings
