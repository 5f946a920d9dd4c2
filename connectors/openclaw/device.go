package openclaw

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sideclaw/sideclaw/internal/statedir"
)

// DeviceFile is the device key's name in the state folder.
const DeviceFile = "device.pem"

// LoadDevice returns the device key in dir, and makes one if there is none.
func LoadDevice(dir string) (ed25519.PrivateKey, error) {
	path := filepath.Join(dir, DeviceFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		data = newDeviceKey()
		err = statedir.WriteFile(path, data)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use the device key: %w", err)
	}
	if block, _ := pem.Decode(data); block != nil {
		parsed, _ := x509.ParsePKCS8PrivateKey(block.Bytes)
		if key, ok := parsed.(ed25519.PrivateKey); ok {
			return key, nil
		}
	}
	return nil, fmt.Errorf("%s is not an Ed25519 key in PEM form; restore it, or move it away to get a new device identity", path)
}

func newDeviceKey() []byte {
	_, key, _ := ed25519.GenerateKey(nil)
	der, _ := x509.MarshalPKCS8PrivateKey(key)
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})
}
