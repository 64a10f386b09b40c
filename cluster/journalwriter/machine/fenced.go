//go:build !tickmesh_unfenced

package machine

const fencing = true
