// Package native tests the client in sdk/client through its C interface, on real nodes. The tests skip without cargo.
package native
