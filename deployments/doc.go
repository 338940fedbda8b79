// Package deployments holds no code, only the tests of the files beside it. See docs/operations.md.
package deployments
