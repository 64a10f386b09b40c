// Package typescript tests the TypeScript client against real nodes, and writes the vectors that hold
// it to the Go client's behaviour.
package typescript
