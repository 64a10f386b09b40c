//go:build !tickmesh_unfenced

package journal

const fencing = true
