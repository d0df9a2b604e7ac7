FLEET_NODES ?= 100 1000
FLEET_STEADY ?= 1m

.PHONY: bench-fleet
bench: bench-fleet

bench-fleet: ## Count what FLEET_NODES simulated nodes cost a real API server
	go test ./integration/fleet -run '^$$' -bench MountedToLabel -benchtime 30x
	go test ./integration/fleet -run '^$$' -bench ConnectionCost -benchtime 1x
	for nodes in $(FLEET_NODES); do \
		go test ./integration/fleet -run '^$$' -bench 'Fleet$$' -benchtime 1x -timeout 1h \
			-fleet.nodes $$nodes -fleet.steady $(FLEET_STEADY) || exit 1; \
	done
