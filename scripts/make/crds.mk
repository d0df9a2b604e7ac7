.PHONY: crds

# controller-gen has a module of its own, so that its dependencies are not the agent's.
crds: ## Generate the CRDs and the deep copy methods from agent/api/v1
	go tool -modfile=scripts/controller-gen/go.mod controller-gen object crd paths=./agent/api/v1 output:crd:dir=daemonset/crds

generate: crds
