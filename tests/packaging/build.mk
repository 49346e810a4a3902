# SPDX-License-Identifier: MIT
.PHONY: test-fresh
test-fresh: ## the README's `make demo` and `make test`, in a bare Debian 12 root; needs root
	tools/setup fresh
	tests/packaging/in-bare-root bookworm 'make demo && make test'

SLOW_TESTS += test-fresh
