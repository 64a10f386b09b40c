// Package netns runs a suite of tests in Linux namespaces of its own, so that no packet can leave it,
// and nothing that it sets up outlives it.
package netns
