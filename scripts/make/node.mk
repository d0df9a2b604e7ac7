.PHONY: bench-health

bench: $(if $(LUSTRE_DIST),bench-health)

bench-health: need-lustre tools ## Time detection and recovery beside stock Lustre, and count false alarms (70 minutes)
	$(AS_ROOT) go test -tags lustre -run '^$$' -bench 'Outage|FalseAlarms' -benchtime 1x -timeout 3h $(TESTFLAGS) ./integration/node
