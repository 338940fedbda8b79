// Package e2e tests the downspout binary from outside, on real servers.
package e2e
