bench: bench-prewarm

bench-prewarm: ## Time prewarm's walk beside find and lfs; needs LUSTRE_DIST
ifdef LUSTRE_DIST
	$(AS_ROOT) go test -tags lustre -run '^$$' -bench Prewarm -benchtime 1x -timeout 30m ./integration/fsx
else
	@echo "bench-prewarm DID NOT RUN: LUSTRE_DIST is not set"
endif
