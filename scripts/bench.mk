##@ Benchmarks (docs/performance.md; give them an idle machine)

FLEET_NODES ?= 100 1000 5000
FLEET_STEADY ?= 30s
HEALTH_ROWS ?= Outage|FalseAlarms|Pair|IdleOST
HEALTH_RUNS ?= 5
HEALTH_STRESS ?= 20m

PLAIN_BENCHMARKS := bench-idle bench-targets bench-soak bench-crowd bench-fleet bench-admission bench-kmod bench-import bench-nfs
LUSTRE_BENCHMARKS := bench-start bench-cost bench-pod-io bench-volumes bench-prewarm bench-health
.PHONY: bench $(PLAIN_BENCHMARKS) $(LUSTRE_BENCHMARKS)

# $(call experiment,NAMES) runs benchmarks that repeat their own work.
experiment = go test -run '^$$' -bench '$(1)' -benchtime 1x -timeout 3h
on_lustre = $(AS_ROOT) $(call experiment,$(1)) -tags lustre $(2) $(TESTFLAGS)

# bench-health takes hours, so it is split into parts. Each has its baseline with it.
BENCH_PARTS = $(PLAIN_BENCHMARKS) $(if $(LUSTRE_DIST),$(filter-out bench-health,$(LUSTRE_BENCHMARKS)))
HEALTH_PARTS = $(if $(LUSTRE_DIST),Outage FalseAlarms IdleOST $(addprefix Pair/,Blackhole FailoverMGS FailoverOST FailoverMDT))

bench: ## Run them all, those on real Lustre only if LUSTRE_DIST is set; RESUME=1 skips those that have passed
	@{ \
		for target in $(BENCH_PARTS); do echo "$$target make --no-print-directory $$target"; done; \
		for row in $(HEALTH_PARTS); do echo "bench-health/$$row make --no-print-directory bench-health HEALTH_ROWS=$$row"; done; \
	} | JOBS=1 scripts/run-parts.sh $@
	@$(if $(LUSTRE_DIST),,echo 'NOTE: $(LUSTRE_BENCHMARKS) did NOT run, because LUSTRE_DIST is not set.')

bench-idle: tools ## Weigh an idle agent on a simulated node, with and without a cluster
	$(call experiment,ConnectionCost) ./integration/fleet

bench-targets: ## Read, judge and scrape 200 and 2,000 OSTs
	go test -run '^$$' -bench '^Benchmark(Read|Turn|Scrape)$$' -count 5 -p 1 ./agent/lustre ./agent/node ./agent/metrics

bench-soak: ## Look for growth in 24 simulated hours of faults
	go test ./agent/node -v -count 1 -run FaultsLeaveNothingBehind -hours 24

bench-crowd: ## Count what a server gets when 5,000 nodes start or recover together, from 1,000 simulated ones
	go test ./agent/node -v -count 1 -timeout 1h -run ACrowdTakesTurns -crowd 1000

bench-fleet: tools ## Count what FLEET_NODES simulated nodes cost a real API server
	go test ./integration/fleet -run '^$$' -bench MountedToLabel -benchtime 30x
	for nodes in $(FLEET_NODES); do \
		$(call experiment,Fleet$$) ./integration/fleet -fleet.nodes $$nodes -fleet.steady $(FLEET_STEADY); \
	done

bench-admission: tools ## Time the admission webhooks at 200 pods a second
	$(call experiment,Admission) -count 3 ./agent/controller/admission

bench-kmod: tools ## Index a whole Debian kernel, beside depmod
	$(AS_ROOT) go test -tags kernel -run '^$$' -bench Index -benchtime 9x ./integration/modules

bench-import: ## Time and weigh import on a dump of 5,000 volumes and claims, beside decoding it whole
	$(call experiment,Import) ./integration/dump

bench-nfs: tools ## Time detection and recovery on NFS beside a stock mount, and weigh 200 mounts that others made (40 minutes; HEALTH_RUNS)
	$(AS_ROOT) $(call experiment,.) -tags kernel ./integration/nfs -runs $(HEALTH_RUNS) $(TESTFLAGS)

$(LUSTRE_BENCHMARKS): need-lustre tools

bench-start: ## Time a cold start beside the stock tools, and with one of eight file systems dead
	$(call on_lustre,ColdStart|OneDeadOfEight,./integration/node)

bench-cost: ## Time I/O with the agent on and off, and weigh the idle agent on real mounts
	$(call on_lustre,^Benchmark(IO|Idle)$$,./integration/node)

bench-pod-io: ## Time reads, writes and stat with each pod's I/O counted and not, and weigh the counting (6 minutes)
	$(call on_lustre,PodIO,./integration/podio)

bench-volumes: ## Time 100 pods' volumes beside a mount.lustre for each
	$(call on_lustre,PodVolumes,./integration/workloads)

bench-prewarm: ## Time prewarm's walk beside find and lfs
	$(call on_lustre,Prewarm,./integration/fsx)

bench-health: ## Time detection and recovery beside stock Lustre, failovers too, and count false alarms (3 hours; HEALTH_ROWS, HEALTH_RUNS)
	$(call on_lustre,$(HEALTH_ROWS),./integration/node -runs $(HEALTH_RUNS) -stress $(HEALTH_STRESS))
	$(call on_lustre,$(HEALTH_ROWS),./integration/failover -v -runs $(HEALTH_RUNS))
