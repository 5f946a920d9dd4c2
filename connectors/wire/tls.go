package wire

import (
	"bytes"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"os"
)

// PinnedTo trusts exactly the certificate in a file, whatever names it holds,
// for a neighbour on this machine. With no file it returns nil, the usual checks.
func PinnedTo(certFile string) *tls.Config {
	if certFile == "" {
		return nil
	}
	return &tls.Config{
		InsecureSkipVerify: true, // VerifyConnection does it instead
		VerifyConnection: func(state tls.ConnectionState) error {
			data, err := os.ReadFile(certFile)
			if err != nil {
				return err
			}
			for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
				if bytes.Equal(block.Bytes, state.PeerCertificates[0].Raw) {
					return nil
				}
			}
			return fmt.Errorf("the peer's certificate is not the one in %s", certFile)
		},
	}
}
