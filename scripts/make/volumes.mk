.PHONY: bench-volumes

bench-volumes: need-lustre ## Time 100 pods' volumes beside a mount.lustre for each
	$(AS_ROOT) go test -tags lustre -run '^$$' -bench PodVolumes -benchtime 1x -timeout 30m ./integration/workloads

ifdef LUSTRE_DIST
bench: bench-volumes
endif
