// Package v1 holds the two kinds of lustre-agent.io, with their defaults and validation.
package v1
