package store

import (
	"fmt"

	"github.com/tickmesh/tickmesh/internal/encoding/text"
)

// Check reads the files as a connection would. Its error begins with the name of the setting.
func (a Access) Check() error {
	if a.CredentialsFile != "" {
		if _, _, err := a.credentials(); err != nil {
			return fmt.Errorf("nats-creds: %w", err)
		}
	}
	if a.CAFile != "" {
		if _, err := a.authorities(); err != nil {
			return fmt.Errorf("nats-ca: %w", err)
		}
	}
	if a.CertFile != "" {
		if _, err := text.ReadKeyPair(a.CertFile, a.KeyFile); err != nil {
			return fmt.Errorf("nats-cert: %w", err)
		}
	}
	return nil
}
