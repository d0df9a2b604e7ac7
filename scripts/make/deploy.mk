.PHONY: image push dist check-release generate-deploy

image: ## Build the container image with buildah or Docker (IMAGE, VERSION, ARCHES)
	scripts/release.sh image

push: ## Build the image for amd64 and arm64, and push it to IMAGE
	scripts/release.sh push

dist: ## Write the release archives, the chart and their checksums to dist/release
	scripts/install-programs.sh helm
	scripts/release.sh dist

check-release: tools ## Build a release twice, compare, and run it outside the checkout
	scripts/check-release.sh

generate: generate-deploy
generate-deploy: generate-go
	scripts/install-programs.sh helm
	go run ./scripts/generate
