//go:build !linux

package bots

import "errors"

func newOwnSockets() (sockets, error) { return nil, errors.ErrUnsupported }
