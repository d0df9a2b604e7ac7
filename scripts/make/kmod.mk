.PHONY: bench-kmod
bench: bench-kmod
bench-kmod: ## Index a whole Debian kernel, beside depmod
	$(AS_ROOT) go test -tags kernel -run '^$$' -bench Index -benchtime 9x ./integration/modules
